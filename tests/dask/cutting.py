"""In-memory data as Dask collections with awkward partitions."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np


def cut(data, shares=(0, 0, 0.1, 0.1, 0.55, 1)):
    """Uneven partitions of unknown size, of which the first and one more are empty."""
    ends = (np.array(shares) * len(data)).astype(int)
    if isinstance(data, np.ndarray):
        blocks = [dask.delayed(block) for block in np.split(data, ends[1:-1])]
        shape = (np.nan, *data.shape[1:])
        arrays = [da.from_delayed(block, shape, data.dtype) for block in blocks]
        return da.concatenate(arrays, allow_unknown_chunksizes=True)
    pieces = [dask.delayed(data.iloc[a:b]) for a, b in zip(ends, ends[1:], strict=False)]
    return dd.from_delayed(pieces, data.iloc[:0])


def cut_all(arguments):
    return {name: cut(data) for name, data in arguments.items()}
