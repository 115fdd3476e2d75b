"""EPCA with no components, against which a fit's gain is measured."""

import numpy as np

from ..._runtime.typing import Floats


def null_centre(means: Floats) -> Floats:
    """The best centre, given the means of `exp(clr)`."""
    # exp(centre) is the mean of the parts less a constant, which makes the centre sum to zero.
    # In the log of its least entry that sum is convex, so Newton's method descends to the root.
    with np.errstate(divide="ignore"):
        excess, least = np.log(means - means.min()), np.log(means.min())
    for _ in range(100):
        centre = np.logaddexp(excess, least)
        step = centre.sum() / np.exp(least - centre).sum()
        if step <= 1e-15 * (1 + abs(least)):
            break
        least -= step
    return centre


def null_losses(logs: Floats, parts: Floats, centre: Floats | float) -> Floats:
    """Of each clr row, whose exponentials are `parts`."""
    gap = centre - logs
    return np.einsum("ij,ij->i", parts, np.expm1(gap) - gap)
