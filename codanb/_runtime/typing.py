"""Type aliases shared by all layers."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]

# An array, a nested list, or a pandas or polars object. Neither library is imported to say so.
Data: TypeAlias = Any
# An array, or a pandas object where the input was one.
Labelled: TypeAlias = Any
