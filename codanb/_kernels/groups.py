"""Find equal values, and gather them."""

import numpy as np

from .._runtime.typing import Floats, Ints
from .elementary import to_bits
from .jit import kernel

_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio, as in Fibonacci hashing


@kernel
def number(values: Ints) -> tuple[Ints, Ints]:
    """Codes from 0 in order of appearance, and the value of each code."""
    codes, distinct, count = np.empty(len(values), np.int64), np.empty(len(values), np.int64), 0
    n_bits = 4
    while 1 << n_bits < min(2 * len(values), 1 << 15):
        n_bits += 1
    done = 0
    while done < len(values):
        # Open addressing. The table starts small enough for the cache, and grows when half full.
        slots, mask = np.zeros(1 << n_bits, np.int64), np.uint64((1 << n_bits) - 1)
        shift = np.uint64(64 - n_bits)
        for code in range(count):
            slot = np.uint64(distinct[code]) * np.uint64(_GOLDEN) >> shift
            while slots[slot]:
                slot = (slot + np.uint64(1)) & mask
            slots[slot] = code + 1
        while done < len(values) and 2 * count < len(slots):
            value = values[np.uint64(done)]
            slot = np.uint64(value) * np.uint64(_GOLDEN) >> shift
            while slots[slot] and distinct[np.uint64(slots[slot] - 1)] != value:
                slot = (slot + np.uint64(1)) & mask
            if not slots[slot]:
                distinct[count] = value
                count += 1
                slots[slot] = count
            codes[np.uint64(done)] = slots[slot] - 1
            done += 1
        n_bits += 3
    return codes, distinct[:count]


@kernel
def hash_rows(x: Floats, out: Ints) -> None:
    for i in range(len(x)):
        total = np.uint64(0)
        for j in range(x.shape[1]):
            mixed = np.uint64(to_bits(x[i, j] + 0.0))  # -0.0 becomes 0.0
            mixed += np.uint64(j + 1) * np.uint64(_GOLDEN)
            mixed = (mixed ^ mixed >> np.uint64(32)) * np.uint64(_GOLDEN)
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(_GOLDEN)
            total += mixed ^ mixed >> np.uint64(32)
        out[i] = total


@kernel
def leave_out_unequal(x: Floats, points: Floats, groups: Ints) -> None:
    """Give the group -1 to each row that is not its group's point, as equal hashes allow."""
    for i in range(len(x)):
        for j in range(x.shape[1]):
            if groups[i] >= 0 and x[i, j] != points[groups[i], j]:
                groups[i] = -1


@kernel
def gather(groups: Ints, n_groups: int) -> tuple[Ints, Ints]:
    """A counting sort: the positions by group, and where each group starts. -1 is no group."""
    starts = np.zeros(n_groups + 2, np.int64)
    for group in groups:
        starts[group + 2] += group >= 0
    for group in range(n_groups):
        starts[group + 2] += starts[group + 1]
    positions = np.empty(starts[-1], np.int64)
    for i in range(len(groups)):
        if groups[i] >= 0:
            positions[starts[groups[i] + 1]] = i
            starts[groups[i] + 1] += 1
    return positions, starts[:-1]
