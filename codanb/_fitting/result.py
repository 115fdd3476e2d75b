"""What the results of all regressions share."""

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .._runtime.errors import InferenceWarning
from .._runtime.typing import Floats, Labelled
from .._tables.labels import label
from .._tables.names import quote
from .estimate import Estimate
from .inference import JointTest, joint_test, term_columns

# A term's name, and its positions among a layout's names.
Group = tuple[Hashable, Sequence[int]]


def plain_index(names: Any, name: Hashable = None) -> Any:
    import pandas as pd

    return pd.Index(list(names), name=name, tupleize_cols=False)


def row_index(index: Any) -> Any:
    """A Series that was read as one row lends its name, but only if it has one."""
    return None if isinstance(index, list) and index == [None] else index


def covariate_groups(estimate: Estimate) -> list[Group]:
    encoding = estimate.design.layout.encoding
    groups = [] if encoding is None else encoding.groups
    return [(name, [1 + i for i in positions]) for name, positions in groups]


def joint_tests(estimate: Estimate, groups: list[Group]) -> list[tuple[Hashable, JointTest]]:
    """Groups of which no column was fitted have no test."""
    kept = estimate.design.kept
    found = [(name, np.flatnonzero(np.isin(kept, positions))) for name, positions in groups]
    return [(name, joint_test(estimate, terms)) for name, terms in found if len(terms)]


def frame(columns: dict[str, Any], index: Any) -> Labelled:
    import pandas as pd

    return pd.DataFrame(columns, index=index)


@dataclass(frozen=True, eq=False, repr=False)
class RegressionResult:
    """What every regression's result has. Each table is a new copy, which is free to be edited.

    Attributes
    ----------
    coef, stderr, pvalues
    cov : frame
        The covariance of all coefficients, in the order of `summary`'s rows.
    errors : "model", "robust" or "HC0"
    df : float or None
        The degrees of freedom of Student's t, or None where tests use the normal distribution.
    n_rows : int
        The rows that were fitted, each counted as often as its frequency.
    converged : bool
    n_iter : int
        Newton iterations; 0 for least squares.
    """

    _estimate: Estimate = field(kw_only=True)

    @property
    def _complete(self) -> Estimate:
        """The estimate with its whole covariance."""
        return self._estimate

    def _index(self) -> Any:
        """The labels of all coefficients."""
        raise NotImplementedError

    def _label(self, values: Floats, name: str) -> Labelled:
        """Give a number for each coefficient the shape and labels of `coef`."""
        raise NotImplementedError

    def _tests(self) -> list[tuple[Hashable, JointTest]]:
        estimate = self._complete
        slopes = range(1, len(estimate.design.layout.names))
        return joint_tests(estimate, [*self._groups(), ("all", slopes)])

    def _groups(self) -> list[Group]:
        return covariate_groups(self._estimate)

    def _columns(self, level: float) -> dict[str, Floats]:
        return term_columns(self._estimate, level)

    def _summary(self, level: float) -> dict[str, Floats]:
        return {name: values.T.ravel() for name, values in self._columns(level).items()}

    @property
    def coef(self) -> Labelled:
        return self._label(self._estimate.term_coef(), "coef")

    @property
    def stderr(self) -> Labelled:
        return self._label(self._estimate.term_stderr(), "stderr")

    @property
    def pvalues(self) -> Labelled:
        return self._label(self._columns(0.95)["pvalue"], "pvalue")

    @property
    def cov(self) -> Labelled:
        index = self._index()
        return label(self._complete.term_covariance(), index, index)

    @property
    def errors(self) -> str:
        return self._estimate.errors

    @property
    def df(self) -> float | None:
        return self._estimate.df

    @property
    def n_rows(self) -> int:
        return int(self._estimate.n_observations)

    @property
    def converged(self) -> bool:
        return self._estimate.converged

    @property
    def n_iter(self) -> int:
        return self._estimate.n_iter

    def summary(self, *, level: float = 0.95) -> Labelled:
        """A frame with a row for each coefficient: coef, stderr, pvalue, lower and upper."""
        return frame(self._summary(level), self._index())

    def tests(self) -> Labelled:
        """A Wald test of each term, over all its columns and all parts, and then of "all" terms.

        Returns
        -------
        A frame with a row for each term: statistic (Wald's, over df), df and pvalue. A test with
        more degrees of freedom than the clusters or rows allow has NaN, and an `InferenceWarning`
        says so. With robust errors the p-value is corrected for small samples.
        """
        found = self._tests()
        if failed := [quote(name) for name, test in found if np.isnan(test.pvalue)]:
            n_clusters = self._estimate.n_clusters
            allowed = f"{n_clusters} clusters" if n_clusters else f"these {self.n_rows:,} rows"
            warnings.warn(
                f"No test is possible for {', '.join(failed):.200}, with more degrees of freedom "
                f"than {allowed} allow. Test fewer terms or parts at once.",
                InferenceWarning,
                stacklevel=2,
            )
        columns = {name: [getattr(test, name) for _, test in found] for name in JointTest._fields}
        return frame(columns, plain_index([name for name, _ in found], "term"))

    def _describe_errors(self) -> str:
        n_clusters = self._estimate.n_clusters
        clusters = f" over {n_clusters:,} clusters" if n_clusters else ""
        status = "" if self.converged else ", NOT converged"
        return f"{self.n_rows:,} rows, {self.errors} errors{clusters}{status}"
