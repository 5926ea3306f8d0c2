# The paper's scale: four sequences of 500 x 700 x 31 voxels, from 4 to 350 cells in about 250 frames.
# Needs 5.5 GB of temporary disk space.
notebook: lineage_errors
qualities: [1, 2, 3, 4]
cells: 350
simulated_pixel_size: 0.09
simulated_interval: 0.85
downsampling: [1, 2, 3, 6]
