"""Tests and intervals from estimates and their standard errors."""

import numpy as np

from .._runtime.typing import Floats
from .._tables import read_number


def wald(estimate: Floats, stderr: Floats, df: int | None, level: float) -> dict[str, Floats]:
    """Two-sided tests and intervals, from the t distribution with `df`, or else the normal."""
    from scipy import special

    level = read_number(level, "level")
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.95; got {level:g}.")
    with np.errstate(divide="ignore", invalid="ignore"):  # an exact fit has no error
        statistic = np.where(estimate == 0, 0.0, estimate / stderr)
    tail, below = (1 - level) / 2, -np.abs(statistic)
    margin = -stderr * (special.ndtri(tail) if df is None else special.stdtrit(df, tail))
    return {
        "coef": estimate,
        "stderr": stderr,
        "pvalue": 2 * (special.ndtr(below) if df is None else special.stdtr(df, below)),
        "lower": estimate - margin,
        "upper": estimate + margin,
    }
