"""Transformers of compositions."""

from inspect import signature
from typing import Any, Self

import numpy as np
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

import codanb

from .._runtime.typing import Data, Floats
from .._tables import Table, check_parts, find_part, read_choice, read_table, read_thresholds
from .._tables.labels import numbered
from ._base import Estimator, writable

_MOST_INVENTED = 0.01  # of a row's total
_SHARE_OF_SMALLEST = 0.65
_EPCA_OPTIONS = signature(codanb.epca).parameters


class _Transformer(TransformerMixin, Estimator):
    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags

    def _prepare(self, table: Table) -> None:
        """Learn what `_apply` needs."""

    def _apply(self, x: Data) -> Data:
        raise NotImplementedError

    def _fit_apply(self, table: Table) -> Data:
        self._prepare(table)
        return self._apply(table)

    def _names_out(self, names_in: Any) -> Any:
        return names_in

    def fit(self, X: Data, y: Data = None) -> Self:
        self.fit_transform(X)
        return self

    def fit_transform(self, X: Data, y: Data = None) -> Floats:
        with self._reading(X, fitting=True) as table:
            return writable(self._fit_apply(table))

    def transform(self, X: Data) -> Floats:
        with self._reading(X) as table:
            return writable(self._apply(table))

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        names_in = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.asarray(self._names_out(names_in), dtype=object)

    def _read_output(self, Z: Data) -> Floats:
        check_is_fitted(self)
        names = self.get_feature_names_out().tolist()
        return read_table(Z, "X", columns=names, n_columns=len(names)).values


class LogRatio(_Transformer):
    """Log-ratio coordinates: `codanb.ilr`, `codanb.clr`, `codanb.alr` or `codanb.alpha_transform`.

    Parameters
    ----------
    kind : {"ilr", "clr", "alr", "alpha"}
    basis : (D - 1, D), optional
        For "ilr".
    ref : int or column name
        For "alr".
    alpha : float
        For "alpha", which allows zeros if this is positive.

    Examples
    --------
    >>> from codanb.sklearn import LogRatio
    >>> LogRatio("alr").fit_transform([[1, 2, 8]]).round(3)
    array([[0.693, 2.079]])
    """

    def __init__(
        self,
        kind: str = "ilr",
        *,
        basis: Data = None,
        ref: Any = 0,
        alpha: float = 0.5,
        workers: int | None = None,
    ) -> None:
        self.kind = kind
        self.basis = basis
        self.ref = ref
        self.alpha = alpha
        self.workers = workers

    def _prepare(self, table: Table) -> None:
        kind = read_choice(self.kind, "kind", ("ilr", "clr", "alr", "alpha"))
        self._function = "alpha_transform" if kind == "alpha" else kind
        # Names are resolved now, since later input may be a plain array.
        self._options: list[Any] = [self.alpha] * (kind == "alpha")
        if kind == "alr":
            self._options = [find_part(self.ref, "ref", table.columns, table.n_columns)]
        elif kind == "ilr" and self.basis is not None:
            self._options = [
                np.array(read_table(self.basis, "basis", columns=table.columns).values)
            ]

    def _apply(self, x: Data) -> Data:
        return getattr(codanb, self._function)(x, *self._options, workers=self.workers)

    def _names_out(self, names_in: Any) -> Any:
        if self._function == "alr":
            return np.delete(names_in, self._options[0])
        return names_in if self._function == "clr" else numbered(self.kind, len(names_in) - 1)

    def inverse_transform(self, X: Data) -> Floats:
        """Closed compositions."""
        coordinates = self._read_output(X)
        inverse = getattr(codanb, f"{self._function}_inv")
        return inverse(coordinates, *self._options, workers=self.workers)


class ZeroReplacer(_Transformer):
    """`codanb.replace_zeros`.

    Parameters
    ----------
    delta : float or (D,), optional
        In the units of the parts. By default 0.65 of the least positive training value, but no
        more than could fill 1% of any training row.
    method : {"multiplicative", "simple"}

    Attributes
    ----------
    delta_ : (D,) array

    Examples
    --------
    >>> from codanb.sklearn import ZeroReplacer
    >>> ZeroReplacer().fit([[0, 100], [2, 98]]).transform([[0, 100]])
    array([[ 0.5, 99.5]])
    """

    def __init__(
        self, delta: Data = None, *, method: str = "multiplicative", workers: int | None = None
    ) -> None:
        self.delta = delta
        self.method = method
        self.workers = workers

    def _prepare(self, table: Table) -> None:
        if self.delta is None:
            check_parts(table, zeros=True, workers=self.workers)
            values = table.whole()
            least = values.min(where=values > 0, initial=np.inf)
            cap = _MOST_INVENTED * values.sum(axis=1).min() / table.n_columns
            self.delta_ = np.full(table.n_columns, min(_SHARE_OF_SMALLEST * least, cap))
            return
        given = read_thresholds(self.delta, "delta", table)
        if given.n_rows > 1:
            raise ValueError("delta has one value a cell, which new rows lack. Pass one a part.")
        self.delta_ = given.whole()[0].copy()

    def _apply(self, x: Data) -> Data:
        return codanb.replace_zeros(x, self.delta_, method=self.method, workers=self.workers)


class _Reducer(_Transformer):
    _method: str

    def __init__(
        self, n_components: int | float = 0.95, *, center: bool = True, workers: int | None = None
    ) -> None:
        self.n_components = n_components
        self.center = center
        self.workers = workers

    def _fit_apply(self, table: Table) -> Data:
        fit = getattr(codanb, self._method)(table, **self.get_params())
        self.reduction_: codanb.Reduction = fit
        self.components_ = np.array(fit.loadings)
        self.center_ = np.array(fit.center)
        self.explained_ratio_ = np.array(fit.explained_ratio)
        self.n_components_ = len(self.components_)
        self.n_iter_ = max(1, fit.n_iter)
        return np.array(fit.scores)

    def _apply(self, x: Data) -> Data:
        return self.reduction_.transform(x, workers=self.workers)

    def _names_out(self, names_in: Any) -> Any:
        return numbered("PC", self.n_components_)

    def inverse_transform(self, X: Data) -> Floats:
        """Closed compositions."""
        scores = self._read_output(X)
        return self.reduction_.inverse_transform(scores, workers=self.workers)


class CodaPCA(_Reducer):
    """`codanb.pca`.

    Attributes
    ----------
    reduction_ : Reduction
    components_, center_, explained_ratio_ : arrays
        Its loadings, centre and explained ratios.
    n_components_ : int

    Examples
    --------
    >>> from codanb.sklearn import CodaPCA
    >>> CodaPCA(1).fit_transform([[1, 2, 7], [2, 2, 6], [5, 3, 2]]).shape
    (3, 1)
    """

    _method = "pca"


class EPCA(_Reducer):
    """`codanb.epca`, with the attributes of `CodaPCA`.

    Examples
    --------
    >>> from codanb.sklearn import EPCA
    >>> EPCA(1).fit([[1, 2, 7], [2, 2, 6], [5, 3, 2]]).reduction_.converged
    True
    """

    _method = "epca"

    def __init__(
        self,
        n_components: int | float = 0.95,
        *,
        center: bool = True,
        max_iter: int = _EPCA_OPTIONS["max_iter"].default,
        tol: float = _EPCA_OPTIONS["tol"].default,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        super().__init__(n_components, center=center, workers=workers)
        self.max_iter = max_iter
        self.tol = tol
        self.progress = progress
