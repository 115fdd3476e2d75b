"""What all regressions share."""
