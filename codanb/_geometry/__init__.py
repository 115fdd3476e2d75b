"""Maps, operations, divergences and means on the simplex."""
