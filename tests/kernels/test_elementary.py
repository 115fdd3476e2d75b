"""The vectorised exp and log, against NumPy in extended precision."""

import platform
import re

import numba
import numpy as np
import pytest

from codanb._kernels import elementary

SPECIAL = [0.0, -0.0, 1.0, -1.0, np.inf, -np.inf, np.nan, 5e-324, 1.7976931348623157e308]
SPECIAL += [709.78, 709.79, -745.13, -745.14, -2.0]


def loop_over(function):
    @numba.njit(error_model="numpy")
    def loop(values, out):
        for i in range(len(values)):
            out[i] = function(values[i])

    return loop


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p"])
def test_accurate_and_vectorised(name, rng):
    every_float = rng.integers(-(2**63), 2**63, 200_000).view(np.float64)
    subnormal = rng.integers(1, 2**52, 10_000).view(np.float64)
    ordinary = [rng.uniform(-750, 712, 200_000), rng.uniform(-2, 2, 200_000)]
    near_one = 1 + rng.normal(size=10_000) * 1e-9
    values = np.concatenate([every_float, subnormal, *ordinary, near_one, SPECIAL])
    loop = loop_over(getattr(elementary, name))
    ours = np.empty_like(values)
    loop(values, ours)

    with np.errstate(all="ignore"):
        exact = getattr(np, name)(values.astype(np.longdouble))
        rounded = exact.astype(np.float64)
        finite = np.isfinite(rounded)
        ulps = np.abs(ours - exact)[finite] / np.spacing(np.abs(rounded[finite]))
    np.testing.assert_array_equal(ours[~finite], rounded[~finite])
    assert ulps.max() <= 2

    if platform.machine() == "x86_64" and not numba.config.BOUNDSCHECK:
        assert re.search(r"mulpd", loop.inspect_asm(loop.signatures[0]))
