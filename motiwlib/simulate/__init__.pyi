from .embryos import embryo as embryo
from .movies import movie as movie
from .screens import screen as screen
