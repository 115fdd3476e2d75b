"""The zero-sum lasso."""
