"""Replacement and imputation of zeros."""
