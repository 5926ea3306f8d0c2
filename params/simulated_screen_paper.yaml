# The paper's scale: 130 layouts x 3 plates x 384 wells.
notebook: simulated_screen
layouts: 130
wells: 384
clustering_repeats: 10
stress_screens: 10
planner_screens: 25
