"""One row of the comparison table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


def assert_close(ours, theirs):
    np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-9, atol=1e-12)


@dataclass
class Case:
    work: str
    ours: Callable[[], Any]
    baselines: dict[str, Callable[[], Any]]  # the fastest one sets the ratio
    target: float  # least ratio of the baseline's time to ours
    agree: Callable[[Any, Any], None] = assert_close  # raises if (ours, theirs) disagree
