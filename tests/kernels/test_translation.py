"""The compiler's shortcuts mean what plain Python does."""

import itertools
import re
import sys

import numba
import numpy as np
import pytest

from codanb._kernels.elementary import exp
from codanb._kernels.jit import kernel


@kernel
def ranges(start, stop):
    total = 0
    for i in range(stop):
        for j in range(start, i):
            total += i * j
    for i in range(stop, start, -2):
        total += 1000 * i
    for i, j in enumerate(range(start, stop)):
        total += i - 7 * j
    return total


@kernel
def extremes(a, b):
    return min(a, b), max(a, b), min(2, b), max(a, b, 0.5), min(a, 2, b, 0.5)


@kernel
def exchange(cube, i, j):
    cube[i, j, -1], cube[0, 1, j] = cube[0, 1, j], cube[i, j, -1] + 0.5
    return cube


@kernel
def views(pair, n_rows):
    first, kept = pair[0], np.zeros((n_rows, 3), np.int32)[0]
    for i in range(len(first)):
        row = first[i]
        kept = pair[1][i] if row[0] else kept
    return first[1:], kept


@kernel
def parts_of(cube, i, start, stop):
    return cube[start:stop], cube[i, start:], cube[i, -1, :stop], cube[i], cube[i, start:stop:2]


@kernel
def copy_row(matrix, stop):
    np.copyto(matrix[0, :stop], matrix[1])


def test_slices():
    cube = np.arange(60.0).reshape(3, 4, 5)
    for where in itertools.product([1, -3], range(-6, 7), range(-6, 7)):
        for ours, theirs in zip(
            parts_of(cube, *where), parts_of.py_func(cube, *where), strict=True
        ):
            np.testing.assert_array_equal(ours, theirs, strict=True)
            assert not ours.size or np.shares_memory(ours, cube)


def test_copies():
    matrix = np.arange(6).reshape(2, 3)
    copy_row(matrix, 3)
    assert matrix.tolist() == [[3, 4, 5]] * 2
    with pytest.raises(ValueError, match="unequal lengths"):
        copy_row(matrix, 2)


@pytest.mark.parametrize("ends", [(0, 0), (2, 7), (-3, 4), (5, 2), (-5, -2)])
def test_ranges(ends):
    assert ranges(*ends) == ranges.py_func(*ends)


@pytest.mark.parametrize("pair", [(1.0, 3.0), (3.0, 1.0), (np.nan, 1.0), (1.0, np.nan)])
def test_extremes(pair):
    np.testing.assert_array_equal(extremes(*pair), extremes.py_func(*pair))


@pytest.mark.parametrize("place", [(1, 2), (-1, -3)])
def test_cells(place):
    cube = np.arange(24).reshape(2, 3, 4)
    np.testing.assert_array_equal(
        exchange(cube.copy(), *place), exchange.py_func(cube.copy(), *place)
    )


@pytest.mark.skipif(not numba.config.BOUNDSCHECK, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("place", [(0, 3), (-3, 0)])
def test_bounds_are_checked(place):
    with pytest.raises(IndexError):
        exchange(np.arange(24).reshape(2, 3, 4), *place)


@pytest.mark.parametrize("fill", [0, 1])
def test_views_keep_their_arrays_alive_and_no_longer(fill):
    pair = np.full((3, 3), fill, np.int32), np.full((3, 3), 7, np.int32)
    before = [sys.getrefcount(array) for array in pair]
    rest, kept = views(pair, 2)
    assert rest.shape == (2, 3)
    assert kept.tolist() == [7 * fill] * 3
    assert [sys.getrefcount(array) for array in pair] == [before[0] + 1, before[1] + fill]
    del rest, kept
    assert [sys.getrefcount(array) for array in pair] == before


def test_a_negative_size_is_refused():
    with pytest.raises(ValueError, match="negative size"):
        views((np.ones((3, 3), np.int32),) * 2, -1)


@pytest.mark.skipif(bool(numba.config.BOUNDSCHECK), reason="checks keep loops scalar")
def test_a_loop_that_calls_a_helper_is_vectorised_without_gathers():
    def raise_all(values):
        for i in range(len(values)):
            values[i] = exp(values[i])

    compiled = kernel(raise_all)
    compiled._cache.disable()  # cached code cannot be inspected
    compiled(np.ones(3))
    [code] = compiled.inspect_llvm().values()
    assert re.search(r"load <\d+ x double>", code)
    assert "masked.gather" not in code
