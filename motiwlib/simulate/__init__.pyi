from .embryos import embryo as embryo
from .movies import movie as movie
from .screens import screen as screen
from .screens import movements as movements
from .stress import stress_screen as stress_screen
