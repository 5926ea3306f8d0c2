# One small simulated movie. For your own data, set folders: [Fluo-N2DL-HeLa/01, Fluo-N2DL-HeLa/02]
notebook: tracking_validation
movies: 1
frames: 21
folds: 10
