"""Numba functions on arrays and scalars. They import nothing from the layers above."""
