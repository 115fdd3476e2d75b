"""Dirichlet and Dirichlet-multinomial regression."""
