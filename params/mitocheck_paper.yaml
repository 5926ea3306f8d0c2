# Mitocheck as the paper analysed it. docs/mitocheck.md says how to get the movies and the library file.
# With no data set, it runs on a simulated plate in triplicate, from pixels.
notebook: hit_calling
# data: /path/to/idr0013
# layout: /path/to/idr0013-screenA-library.txt
# results: mitocheck-results
# scheduler: tcp://HOST:8786
pixel_size: 0.645
frame_interval: 30
method: paper
fdr: 0.02
subtract_drift: true
detailed: 50
from_pixels: true
simulation: {genes: 40, hits: 12, crowded: 4, cells: 50, size: 512}
