"""Log-ratio maps and simplex operations against scikit-bio."""

from functools import partial

import numpy as np

import codanb as cb

from ..data import frame_of
from ._case import Case

MAPS = ["clr", "alr", "ilr", "clr_inv", "alr_inv", "ilr_inv"]


def _case(name, arguments, shape, target, note=""):
    from skbio.stats import composition

    return Case(
        f"`{name}`, {shape[0]:,} x {shape[1]:,}{note}",
        partial(getattr(cb, name), *arguments),
        {"scikit-bio": partial(getattr(composition, name), *arguments)},
        target,
    )


def _maps(shape, target, frame=False):
    x = np.random.default_rng(0).dirichlet(np.full(shape[1], 2.0), shape[0])
    for name in MAPS:
        values = getattr(cb, name[:3])(x) if name.endswith("_inv") else x
        argument = frame_of(values) if frame else values
        yield _case(name, [argument], shape, target, ", DataFrame" * frame)


def cases():
    yield from _maps((10**6, 10), 4)
    yield from _maps((1000, 5000), 4)
    yield from _maps((39, 3), 1)


def width_cases():
    yield from _maps((10**6, 3), 2)
    yield from _maps((50_000, 200), 2)
    yield from _maps((10**6, 10), 2, frame=True)
    yield from _maps((39, 3), 1, frame=True)
    x, y = np.random.default_rng(0).dirichlet(np.full(10, 2.0), (2, 10**6))
    for name, arguments in {"closure": [x], "perturb": [x, y], "power": [x, 0.5]}.items():
        yield _case(name, arguments, x.shape, 2)
