"""Hypothesis strategies."""

from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays


def compositions(min_rows=1):
    shapes = st.tuples(st.integers(min_rows, 12), st.integers(2, 9))
    return arrays(float, shapes, elements=st.floats(1e-6, 1e6))
