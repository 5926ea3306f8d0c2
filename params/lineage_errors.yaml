# A good and a poor simulated embryo, up to 100 cells and coarsely sampled, so that the report is quick.
# For your own embryo add movie, and if need be voxel_size and truth.
notebook: lineage_errors
qualities: [1, 4]
cells: 100
simulated_pixel_size: 0.36
simulated_interval: 2.5
downsampling: [1, 3]
