# The paper's procedure on three simulated 384-well plates.
notebook: hit_calling
method: paper
simulation: {wells: 384, tracks: 150}
