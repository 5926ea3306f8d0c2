from . import embryo as embryo
from . import tracking as tracking
