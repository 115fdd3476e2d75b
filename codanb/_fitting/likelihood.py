"""What a model supplies to the engine, which then does the same for all of them."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from .._runtime.typing import Floats
from .covariance import Blocks, Covariance
from .design import Whitened
from .source import Chunk


class Solution(NamedTuple):
    """A minimum of the loss.

    Robust errors take a row's information to be `kron(x x', typical_information)` times its
    precision, to judge its leverage. That is exact for one linear predictor and for least squares.
    """

    coef: Floats  # a row for each column of the design, and a column for each linear predictor
    loss: float
    bread: Covariance | None  # the inverse of the information; None if `covariance` is `Blocks`
    covariance: Covariance | Blocks  # the likelihood's own
    inverse_gram: Floats  # of the design, weighted by each row's precision
    typical_information: Floats
    estimates_scale: bool = False
    converged: bool = True
    n_iter: int = 0
    # For a likelihood whose information depends on the mean in more than a row's precision: the
    # covariance that some rows of the design add, given their factors and a typical score's.
    lone_covariance: Callable[[Floats, Floats, Floats], Floats] | None = None


class Scored(Protocol):
    def scores(self, chunk: Chunk, coef: Floats) -> tuple[Floats, Floats]:
        """Each row's gradient in its linear predictors, unweighted, and its precision."""


class Likelihood(Scored, Protocol):
    def solve(self, data: Whitened) -> Solution:
        """Call it inside `serial_blas`."""
