"""The way back to the caller's data, for the few answers that need the fitted rows again.

A result refers to the arguments that it was given, and copies none. A pickle leaves them out.
"""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from .._kernels.blocks import checksum
from .observations import Observations
from .source import Chunk, as_stored, open_rows

Value = TypeVar("Value")


def _checksums(chunk: Chunk) -> tuple[int, ...]:
    found = chunk.observations
    exposure = found.exposure if found.exposure and len(found.exposure.shape) > 1 else None
    tables = [found.parts, found.y, found.weights, found.frequencies, exposure]
    labels = [column.codes[chunk.rows] for column in (found.clusters, found.by) if column]
    stored = [chunk.covariates, *(chunk.read(table) for table in tables if table)]
    stored += [as_stored(codes[:, None]) for codes in chunk.codes + labels]
    return tuple(int(checksum(table, chunk.position(0))) for table in stored)


def fingerprint(observations: Observations, workers: int | None) -> int:
    """A number that changes if any value in the rows does."""
    if observations.spread is not None and observations.spread.fingerprint is not None:
        return observations.spread.fingerprint
    tables = [observations.parts, observations.y, observations.numeric]
    width = max(table.n_columns for table in tables if table)
    rows = open_rows(replace(observations, positions=None), workers, width)
    return hash(tuple(total % 2**64 for total in rows.reduce(_checksums)))


@dataclass(frozen=True, eq=False)
class Training:
    read: Callable[[], Observations] | None = None  # reads the caller's arguments afresh
    fingerprint: int = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Training, ()

    def __deepcopy__(self, memo: Any) -> "Training":
        return self

    def reread(self, purpose: str) -> Observations:
        if self.read is None:
            raise ValueError(
                f"{purpose} needs the fitted rows, which are gone: a fit that was pickled or saved "
                "holds none of them. Fit again."
            )
        with contextlib.suppress(ValueError):
            observations = self.read()
            if fingerprint(observations, None) == self.fingerprint:
                return observations
        raise ValueError(
            f"{purpose} needs the fitted rows, but they have changed since the fit. Fit again."
        )


class Deferred(Generic[Value]):
    """A value that is slow to compute from the fitted rows, and so waits for its first use."""

    def __init__(
        self,
        purpose: str,
        training: Training,
        compute: Callable[[Observations], Value] | None,
        value: Value | None = None,
        pickles: bool = True,
    ) -> None:
        self.purpose, self.training, self.compute = purpose, training, compute
        self.value, self.pickles = value, pickles

    def get(self) -> Value:
        if self.value is None:
            observations = self.training.reread(self.purpose)
            assert self.compute is not None
            self.value = self.compute(observations)
        return self.value

    def __deepcopy__(self, memo: Any) -> "Deferred[Value]":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A pickle cannot go back to the rows, so it takes the value along unless that is huge."""
        if self.pickles:
            with contextlib.suppress(ValueError):
                self.get()
        return Deferred, (self.purpose, Training(), None, self.value)
