"""Plain NumPy versions of each method: slow, and obviously right."""
