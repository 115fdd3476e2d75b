"""Models with a composition as predictor."""
