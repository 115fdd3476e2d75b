"""PCA and exponential-family PCA."""
