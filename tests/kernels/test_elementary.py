"""The vectorised functions, against NumPy in extended precision and against mpmath."""

import platform
import re

import mpmath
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


def assert_vectorised(loop):
    if platform.machine() == "x86_64" and not numba.config.BOUNDSCHECK:
        assert re.search(r"mulpd", loop.inspect_asm(loop.signatures[0]))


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
    assert_vectorised(loop)


def positive_values(rng):
    ordinary = [rng.uniform(0, 12, 300), 10 ** rng.uniform(-6, 9, 100)]
    return np.concatenate([*ordinary, 10 ** rng.uniform(-150, 300, 50), [1, 2, 9, 10]])


@pytest.mark.parametrize("order", [0, 1, 2])
def test_gamma_functions(order, rng):
    loop = loop_over([elementary.lgamma, elementary.digamma, elementary.trigamma][order])
    values = positive_values(rng)
    ours = np.empty_like(values)
    loop(values, ours)
    with mpmath.workdps(30):
        exact = [mpmath.psi(order - 1, x) if order else mpmath.loggamma(x) for x in values]
    exact = np.array(exact, float)
    assert (np.abs(ours - exact) <= 2e-14 * np.maximum(np.abs(exact), 1)).all()
    assert_vectorised(loop)


def test_stirling_remainder_keeps_its_digits(rng):
    values = np.append(positive_values(rng)[::3].clip(max=1e15), [1e-320, 10])
    with mpmath.workdps(70):
        for x in map(mpmath.mpf, values):
            log = mpmath.log(x)
            exact = [
                mpmath.loggamma(x + 1) - (x + 0.5) * log + x - mpmath.log(2 * mpmath.pi) / 2,
                x * (mpmath.psi(0, x + 1) - log) - 0.5,
                x * x * mpmath.psi(1, x + 1) - x + 0.5,
            ]
            ours = elementary.stirling_remainder(float(x), float(log))
            np.testing.assert_allclose(ours, np.array(exact, float), rtol=2e-12)
