# The paper's scale: ten folds of whole movies, each trained on about 32,000 events with all object features.
notebook: tracking_validation
movies: 10
frames: 40
folds: 10
features: [all]
quick: false
