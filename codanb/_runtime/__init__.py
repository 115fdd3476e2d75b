"""Threads, BLAS, progress, errors and types."""
