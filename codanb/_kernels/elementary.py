"""Elementary and gamma functions without branches or table look-ups, so that loops vectorise.

exp, expm1, log and log1p are good to 2 ulp over the whole float64 range, and treat 0, infinity and
NaN as NumPy does. lgamma, digamma and trigamma are for finite, positive x that is not subnormal.
Their error is below 2e-14 times the larger of 1 and their value.
"""

import numpy as np

from .._runtime.typing import Floats
from .jit import kernel

# Chebyshev fit of (exp(r) - 1 - r) / r**2 on |r| <= log(2) / 2, highest power first.
_EXP_SERIES = (
    2.0914686968086876e-09,
    2.5105217004720745e-08,
    2.75572736431103e-07,
    2.7557255400206422e-06,
    2.4801587325547743e-05,
    0.00019841269874820627,
    0.0013888888888883748,
    0.008333333333326136,
    0.04166666666666667,
    0.1666666666666667,
    0.5,
)
# Chebyshev fit of (2 atanh(s) / s - 2) / s**2 in s**2, on |s| <= 3 - 2 sqrt(2).
_LOG_SERIES = (
    0.14616585424888623,
    0.15331710618210773,
    0.18182889455674947,
    0.22222211130259878,
    0.2857142862600327,
    0.39999999999899444,
    0.666666666666667,
)
# log(2) in two pieces; the first is short, so its product with an exponent is exact.
_LN2_HIGH = 0.6931471803691238
_LN2_LOW = 1.9082149292705877e-10
_LOG2_E = 1.4426950408889634
# Adding this rounds to a whole number and leaves it in the low bits. It stands in for conversions
# between float64 and int64, which have no vector instruction before AVX-512.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = 0x4338000000000000
_SQRT_HALF_BITS = 0x3FE6A09E667F3BCD
_MANTISSA = (1 << 52) - 1
_SMALLEST_NORMAL = 2.0**-1022
# Coefficients of 1 / x, 1 / x**3, ... in the remainder of Stirling's formula, good from this x on.
_STIRLING = (
    1 / 12,
    -1 / 360,
    1 / 1260,
    -1 / 1680,
    1 / 1188,
    -691 / 360360,
    1 / 156,
    -3617 / 122400,
)
STIRLING_FROM = 10.0
HALF_LOG_TWO_PI = 0.9189385332046728


@kernel(inline=True)
def to_bits(x: float) -> np.int64:
    """The bit pattern, which orders non-negative floats as their values do."""
    return np.float64(x).view(np.int64)


@kernel(inline=True)
def from_bits(bits: int) -> np.float64:
    return np.int64(bits).view(np.float64)


@kernel(inline=True)
def _reduce(x: float) -> tuple[float, np.int64]:
    """(q, bits) with exp(x) = (1 + q) 2**n, where n = bits - _ROUNDER_BITS."""
    shifted = x * _LOG2_E + _ROUNDER
    whole = shifted - _ROUNDER
    r = x - whole * _LN2_HIGH - whole * _LN2_LOW
    c = _EXP_SERIES
    square = r * r
    # Two interleaved chains halve the latency of Horner's rule.
    even = ((((c[0] * square + c[2]) * square + c[4]) * square + c[6]) * square + c[8]) * square
    odd = (((c[1] * square + c[3]) * square + c[5]) * square + c[7]) * square + c[9]
    return r + square * (odd * r + even + c[10]), to_bits(shifted)


@kernel(inline=True)
def moderate_exp(x: float) -> float:
    """A faster `exp` for |x| < 700 only."""
    q, bits = _reduce(x)
    scale = from_bits((bits + 1023) << 52)
    return q * scale + scale


@kernel(inline=True)
def _split_exp(x: float) -> tuple[float, float, float]:
    """(q, a, b) with exp(x) = (1 + q) a b. Two powers of two reach subnormals and infinity."""
    x = -746.0 if x < -746.0 else x
    q, bits = _reduce(710.0 if x > 710.0 else x)
    biased = bits - (_ROUNDER_BITS - 2046)
    half = biased >> 1
    return q, from_bits(half << 52), from_bits((biased - half) << 52)


@kernel(inline=True)
def exp(x: float) -> float:
    q, a, b = _split_exp(x)
    return (q * a + a) * b


@kernel(inline=True)
def expm1(x: float) -> float:
    q, a, b = _split_exp(x)
    return (q * a + a) * b if x > 40.0 else q * (a * b) + (a * b - 1.0)


@kernel(inline=True)
def normal_log(x: float, doublings: float = 0.0) -> float:
    """A faster `log(x / 2**doublings)` for x that is positive, finite and not subnormal."""
    bits = to_bits(x) - _SQRT_HALF_BITS
    exponent = from_bits((bits >> 52) + _ROUNDER_BITS) - (_ROUNDER + doublings)
    f = from_bits((bits & _MANTISSA) + _SQRT_HALF_BITS) - 1.0
    s = f / (2.0 + f)
    z = s * s
    c = _LOG_SERIES
    square = z * z
    even = ((c[0] * square + c[2]) * square + c[4]) * square + c[6]
    odd = (c[1] * square + c[3]) * square + c[5]
    return exponent * _LN2_HIGH + (f - (s * (f - z * (odd * z + even)) - exponent * _LN2_LOW))


@kernel(inline=True)
def log(x: float) -> float:
    subnormal = x < _SMALLEST_NORMAL
    value = normal_log(x * 2.0**54 if subnormal else x, 54.0 if subnormal else 0.0)
    value = value if x < np.inf else x
    return value if x > 0.0 else (-np.inf if x == 0.0 else np.nan)


@kernel(inline=True)
def log1p(x: float) -> float:
    rounded = np.float64(1.0 + x)
    lost = (x - (rounded - 1.0)) / rounded
    return log(rounded) + (lost if abs(lost) < 1.0 else 0.0)


@kernel(inline=True)
def stirling_series(x: float) -> tuple[float, float, float]:
    """`stirling_remainder` for x of at least STIRLING_FROM."""
    inverse = 1.0 / x
    square, value, slope, curvature = inverse * inverse, 0.0, 0.0, 0.0
    for k in range(len(_STIRLING) - 1, -1, -1):
        value = value * square + _STIRLING[k]
        slope = slope * square - _STIRLING[k] * (2 * k + 1)
        curvature = curvature * square + _STIRLING[k] * (2 * k + 1) * (2 * k + 2)
    return value * inverse, slope * inverse, curvature * inverse


@kernel(inline=True)
def _recurrence(x: float) -> tuple[float, float, float, float]:
    """An argument for Stirling's series, and the sums of log(t), 1 / t and 1 / t**2 on the way."""
    # The ten factors from x to x + 9 pair up as u, u + 8, u + 14, u + 18 and u + 20.
    u, u_slope = x * (x + 9.0), 2.0 * x + 9.0
    product = ((((u + 60.0) * u + 1308.0) * u + 12176.0) * u + 40320.0) * u
    slope = (((5.0 * u + 240.0) * u + 3924.0) * u + 24352.0) * u + 40320.0
    curvature = ((20.0 * u + 720.0) * u + 7848.0) * u + 24352.0
    inverse = 1.0 / product
    first = slope * u_slope * inverse
    second = first * first - (curvature * u_slope * u_slope + 2.0 * slope) * inverse
    shifted = x + STIRLING_FROM, normal_log(product), first, second
    return shifted if x < STIRLING_FROM else (x, 0.0, 0.0, 0.0)


@kernel(inline=True)
def lgamma(x: float) -> float:
    z, skipped, _, _ = _recurrence(x)
    log_z = normal_log(z)
    return (z - 0.5) * (log_z - 1.0) - skipped + (HALF_LOG_TWO_PI - 0.5) + stirling_series(z)[0]


@kernel(inline=True)
def digamma(x: float) -> float:
    z, _, skipped, _ = _recurrence(x)
    return normal_log(z) + (stirling_series(z)[1] - 0.5) * (1.0 / z) - skipped


@kernel(inline=True)
def trigamma(x: float) -> float:
    z, _, _, skipped = _recurrence(x)
    return (1.0 + (0.5 + stirling_series(z)[2]) * (1.0 / z)) * (1.0 / z) + skipped


@kernel(inline=True)
def stirling_remainder(x: float, log_x: float) -> tuple[float, float, float]:
    """S(x), x S'(x) and x**2 S''(x), for S(x) = log(x! / sqrt(2 pi x)) - x log(x) + x.

    They keep their relative accuracy as x grows, and x may have underflowed to 0.
    """
    raised = x + 1.0 if x < STIRLING_FROM else x
    direct = (
        lgamma(raised) - (x + 0.5) * log_x + x - HALF_LOG_TWO_PI,
        x * (digamma(raised) - log_x) - 0.5,
        x * (x * trigamma(raised) - 1.0) + 0.5,
    )
    # With the argument that the three above use, the compiler sums the series once.
    series = stirling_series(_recurrence(raised)[0])
    return direct if x < STIRLING_FROM else series


@kernel
def exp_in_place(values: Floats) -> None:
    """For a 1-d array."""
    for i in range(len(values)):
        values[i] = exp(values[i])


@kernel
def log_into(values: Floats, out: Floats) -> None:
    """For 1-d arrays that do not overlap; overlapping ones would take the scalar loop."""
    for i in range(len(values)):
        out[i] = log(values[i])
