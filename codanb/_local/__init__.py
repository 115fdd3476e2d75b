"""α-kNN and α-kernel regression, and their tuning."""
