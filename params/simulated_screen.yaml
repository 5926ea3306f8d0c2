# Table 3, the false discovery rate and the power planner, on a small simulated screen.
notebook: simulated_screen
