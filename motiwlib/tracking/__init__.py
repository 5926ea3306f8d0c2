"""Segmented cells to tracks.

Between two frames an object moves, appears, disappears, splits or merges (`events`). A tracker scores every
plausible event, and the `linking` engine chooses the best set in which each object has one past and one future.

`tracker.track` is the way in. It measures the input (`scenes`), makes it free of units and finds the candidate
links (`detections`), and hands over to one of two cost models:

- `learned`, the default: small networks, in passes that adapt to the movie. Its docstring tells the whole method.
- `paper`: the MotIW paper's linear scores, learned by a structured SVM.

`training.train_tracker` fits either to an `annotation`, and gives a `tracking_model.TrackingModel`.
"""
