"""Parametric models for a composition as response."""
