# The kinds of movement in a simulated screen. For your own, set results to the output of `motiw screen`.
notebook: ontology
simulation: {wells: 96, tracks: 100}
max_k: 12
