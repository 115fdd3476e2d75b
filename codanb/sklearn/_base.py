"""The part of scikit-learn's protocol that all the estimators share."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_is_fitted

from .._runtime.typing import Data, Floats
from .._tables import Table, find_part, read_table
from .._tables.containers import Contents, take_apart
from .._tables.partitions import is_distributed
from .._tables.table import outline


class Estimator(BaseEstimator):
    """Input passes through codanb's gate, so frames are matched by name and errors name a cell."""

    _takes_factors = False  # whether X may have text and categorical columns

    @contextmanager
    def _reading(self, X: Data, *, fitting: bool = False) -> Iterator[Any]:
        """Yield X with the fit's columns, in a form that any codanb function takes as data.

        That is a `Table`, or with `_takes_factors` the `Contents`, whose columns keep their types.
        A fit that fails within the block leaves the estimator unfitted.
        """
        if not fitting:
            check_is_fitted(self)
        try:
            data, table = self._open(X, fitting)
            yield data
            if fitting:
                self._remember_columns(table)
        except BaseException as error:
            if fitting:
                self._forget_fit()
            if isinstance(error, ValueError):
                raise self._with_standard_wording(error, X) from None
            raise

    def _open(self, X: Data, fitting: bool) -> tuple[Any, Table]:
        """The data, and a table with their shape and labels."""
        wanted = None if fitting else self._columns
        data: Any
        if self._takes_factors:
            data = take_apart(X, "X", "row", wanted)
            table = outline(data, "X", "row")
        else:
            data = table = read_table(X, "X", columns=wanted)
        if len(table.shape) != 2:
            raise ValueError("X is 1-d, but an estimator takes a table.")
        if not fitting and table.n_columns != self.n_features_in_:
            raise ValueError(
                f"X has {table.n_columns} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input. Pass the columns that fit was given."
            )
        return data, table

    def _require(self, y: Data) -> None:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )

    def _forget_fit(self) -> None:
        for name in [name for name in vars(self) if name.endswith("_") and name[0] != "_"]:
            delattr(self, name)

    def _remember_columns(self, table: Table) -> None:
        self._columns: Any = table.names
        self.n_features_in_: int = table.n_columns
        self.__dict__.pop("feature_names_in_", None)
        if table.names is not None and all(isinstance(name, str) for name in table.names):
            self.feature_names_in_ = np.array(table.names, dtype=object)

    def _with_standard_wording(self, error: ValueError, X: Data) -> Exception:
        """Tools built on scikit-learn know its errors by type and text, so add its own, if any."""
        # It would complain of columns that are ignored here, and gather a Dask array.
        if hasattr(X, "columns") or is_distributed(X):
            return error
        parts = get_tags(self).input_tags.positive_only
        try:
            check_array(X, ensure_non_negative=parts, ensure_min_features=1 + parts, estimator=self)
        except (TypeError, ValueError) as standard:
            if self._takes_factors and "could not convert string" in str(standard):
                return error
            kind = TypeError if "argument must be" in str(standard) else ValueError
            return kind(f"{error}\nIn scikit-learn's words: {standard}")
        return error


def find_chosen_columns(given: Any, name: str, x: Contents) -> list[int]:
    """The positions in X of what an option names: None, one column, or several."""
    if given is None:
        return []
    columns = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if any(isinstance(column, bool | np.bool_ | slice) for column in columns):
        raise ValueError(f"{name} must list names or positions; got {given!r:.80}.")
    count = len(x.columns())
    return [find_part(column, name, x.names, count, "column") for column in columns]


def writable(result: Data) -> Floats:
    """Later steps of a pipeline may work in place, and pandas lends its memory read-only."""
    values = np.asarray(result)
    values.setflags(write=True)
    return values
