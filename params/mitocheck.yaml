# A Mitocheck-shaped simulated screen of 96 small movies, from pixels to genes.
notebook: hit_calling
from_pixels: true
