from .embryos import embryo as embryo
from .movies import movie as movie
from .screens import screen as screen
from .screens import movements as movements
from .stress import stress_screen as stress_screen
from .movie_screens import movie_screen as movie_screen
from .power import plan_power as plan_power
from .lineages import lineage as lineage
