# Hits in a simulated screen of three 96-well plates. For your own, set data, layout and control.
notebook: hit_calling
simulation: {wells: 96, tracks: 100, plate_effect: 0.05, well_effect: 0.02}
