"""The part of scikit-learn's protocol that all the estimators share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from .._runtime.typing import Data, Floats
from .._tables import Table, read_table


class Estimator(BaseEstimator):
    """Input passes through codanb's gate, so frames are matched by name and errors name a cell."""

    @contextmanager
    def _reading(self, X: Data, *, fitting: bool = False) -> Iterator[Table]:
        if not fitting:
            check_is_fitted(self)
        try:
            table = read_table(X, "X", columns=None if fitting else self._columns)
            if len(table.shape) != 2:
                raise ValueError("X is 1-d, but an estimator takes a table.")
            if not fitting and table.n_columns != self.n_features_in_:
                raise ValueError(
                    f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                    f"{self.n_features_in_} features as input. Pass the columns that fit was given."
                )
            yield table
        except ValueError as error:
            raise self._with_standard_wording(error, X) from None
        if fitting:
            self._remember_columns(table)

    def _remember_columns(self, table: Table) -> None:
        self._columns: Any = table.names
        self.n_features_in_: int = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if table.names is not None and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _with_standard_wording(self, error: ValueError, X: Data) -> Exception:
        """Tools built on scikit-learn know its errors by type and text, so add its own, if any."""
        if hasattr(X, "columns"):  # it would complain of columns that are ignored here
            return error
        parts = get_tags(self).input_tags.positive_only
        try:
            check_array(X, ensure_non_negative=parts, ensure_min_features=1 + parts, estimator=self)
        except (TypeError, ValueError) as standard:
            kind = TypeError if "argument must be" in str(standard) else ValueError
            return kind(f"{error}\nIn scikit-learn's words: {standard}")
        return error


def writable(result: Data) -> Floats:
    """Later steps of a pipeline may work in place, and pandas lends its memory read-only."""
    values = np.asarray(result)
    values.setflags(write=True)
    return values
