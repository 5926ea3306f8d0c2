from .embryos import embryo as embryo
from .lineages import lineage as lineage
from .movie_screens import movie_screen as movie_screen
from .movies import movie as movie
from .power import plan_power as plan_power
from .screens import movements as movements
from .screens import screen as screen
from .stress import stress_screen as stress_screen
