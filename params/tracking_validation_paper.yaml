# The paper's scale: about 32,000 events, ten folds of whole movies, and the full set of object features.
notebook: tracking_validation
movies: 10
frames: 40
folds: 10
features: [all]
quick: false
