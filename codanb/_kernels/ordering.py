"""Select and sort (key, id) pairs. Ids are distinct, so of equal keys the lower id comes first."""

import numpy as np

from .._runtime.typing import Floats, Ints
from .borrow import borrowing
from .jit import kernel

_INSERTION_SIZE = 12


@kernel(inline=True)
def precedes(key: float, id_: int, other_key: float, other_id: int) -> bool:
    return (key < other_key) | ((key == other_key) & (id_ < other_id))


@kernel(inline=True)
def scramble(seed: int, size: int) -> np.int64:
    """A number below `size` that follows no pattern in `seed`."""
    mixed = np.uint64(seed + 1) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(29))) * np.uint64(0xBF58476D1CE4E5B9)
    return np.int64(mixed >> np.uint64(33)) * size >> 31


@borrowing
@kernel
def _partition(keys: Floats, ids: Ints, low: int, high: int) -> np.int64:
    """Split [low, high) round a pivot, with no branch on the data, and return its position."""
    # The median of three, at scrambled positions so that no order of the data is a bad one.
    third = (high - low) // 3
    a = np.uint64(low + scramble(low + 31 * high, third))
    b, c = a + np.uint64(third), a + np.uint64(2 * third)
    a_before_b = precedes(keys[a], ids[a], keys[b], ids[b])
    outer = c if a_before_b == precedes(keys[a], ids[a], keys[c], ids[c]) else a
    chosen = b if a_before_b == precedes(keys[b], ids[b], keys[c], ids[c]) else outer

    last, boundary = np.uint64(high - 1), np.uint64(low)
    pivot, pivot_id = keys[chosen], ids[chosen]
    keys[chosen], ids[chosen] = keys[last], ids[last]
    for i in range(boundary, last):
        key, id_ = keys[i], ids[i]
        keys[i], ids[i] = keys[boundary], ids[boundary]
        keys[boundary], ids[boundary] = key, id_
        # `precedes` in whole words. Logic on bytes would wait for what their registers last held.
        tie_goes_left = np.uint64(key == pivot) & (np.uint64(id_ - pivot_id) >> np.uint64(63))
        boundary += np.uint64(key < pivot) + tie_goes_left
    keys[last], ids[last] = keys[boundary], ids[boundary]
    keys[boundary], ids[boundary] = pivot, pivot_id
    return np.int64(boundary)


@borrowing
@kernel
def select(keys: Floats, ids: Ints, low: int, high: int, rank: int) -> None:
    """Put the right pair of [low, high) at position `rank`, with the lesser ones before it."""
    while high - low > 1:
        middle = _partition(keys, ids, low, high)
        if middle == rank:
            return
        low, high = (middle + 1, high) if middle < rank else (low, middle)


@kernel
def sort_rows(all_keys: Floats, all_ids: Ints) -> None:
    pending = np.empty((64, 2), np.int64)
    for row in range(len(all_keys)):
        keys, ids = all_keys[row], all_ids[row]
        low, high, n_pending = 0, len(keys), 0
        while high - low > _INSERTION_SIZE or n_pending:
            if high - low <= _INSERTION_SIZE:
                n_pending -= 1
                low, high = pending[n_pending, 0], pending[n_pending, 1]
                continue
            middle = _partition(keys, ids, low, high)
            # The larger side waits, which bounds the stack.
            if middle - low > high - middle:
                pending[n_pending, 0], pending[n_pending, 1], low = low, middle, middle + 1
            else:
                pending[n_pending, 0], pending[n_pending, 1], high = middle + 1, high, middle
            n_pending += 1

        one = np.uint64(1)
        for i in range(one, np.uint64(len(keys))):
            key, id_, j = keys[i], ids[i], np.uint64(i)
            while j and precedes(key, id_, keys[j - one], ids[j - one]):
                keys[j], ids[j] = keys[j - one], ids[j - one]
                j -= one
            keys[j], ids[j] = key, id_
