"""The fit of exponential-family PCA."""
