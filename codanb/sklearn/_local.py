"""α-kNN and α-kernel regression as estimators."""

import numpy as np

import codanb

from .._geometry.frechet import read_powers
from .._local.alpha_kernel import Bandwidths
from .._local.alpha_knn import NearestRows
from .._local.problem import largest_predictor, read_training
from .._runtime.typing import Data
from .._tables import Table, read_count, read_number
from ._regressors import ResponseRegressor


class _LocalRegressor(ResponseRegressor):
    """Like scikit-learn's own neighbours, these keep the training data and do not copy it."""

    _function: str

    def _check_size(self, n_rows: int) -> None:
        raise NotImplementedError

    def _learn(self, x: Table, y: Data) -> None:
        x, parts = read_training(x, y)
        self._check_size(x.n_rows)
        largest_predictor(x, self.workers)
        read_powers(parts, np.array([read_number(self.alpha, "alpha")]), False, self.workers)
        self._training, self._options = (x, parts), self.get_params()

    def _predict(self, x: Data) -> Data:
        options = {**self._options, "workers": self.workers}
        return getattr(codanb, self._function)(*self._training, x, **options)


class AlphaKNNRegressor(_LocalRegressor):
    """`codanb.alpha_knn`, for one alpha and one k.

    To search over these, `codanb.tune_alpha_knn` is far faster than ``GridSearchCV``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKNNRegressor
    >>> AlphaKNNRegressor(k=2).fit([[0], [1], [5]], [[8, 2], [6, 4], [1, 9]]).predict([[0.4]])
    array([[0.7, 0.3]])
    """

    _function = "alpha_knn"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        k: int = 10,
        metric: str = "euclidean",
        close_powers: bool = False,
        standardize: bool = False,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.alpha = alpha
        self.k = k
        self.metric = metric
        self.close_powers = close_powers
        self.standardize = standardize
        self.workers = workers
        self.progress = progress

    def _check_size(self, n_rows: int) -> None:
        method, _ = NearestRows.read(read_count(self.k, "k"), self.metric)
        method.check_rows(n_rows, f"X has n_samples={n_rows}:")


class AlphaKernelRegressor(_LocalRegressor):
    """`codanb.alpha_kernel`, for one alpha and one h.

    The bandwidth is in the units of X: set it, or use ``standardize=True``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKernelRegressor
    >>> AlphaKernelRegressor(h=0.5).fit([[0], [1]], [[8, 2], [6, 4]]).predict([[0.5]])
    array([[0.7, 0.3]])
    """

    _function = "alpha_kernel"

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        h: float = 1.0,
        kernel: str = "gaussian",
        close_powers: bool = False,
        standardize: bool = False,
        workers: int | None = None,
        progress: bool = True,
    ) -> None:
        self.alpha = alpha
        self.h = h
        self.kernel = kernel
        self.close_powers = close_powers
        self.standardize = standardize
        self.workers = workers
        self.progress = progress

    def _check_size(self, n_rows: int) -> None:
        Bandwidths.read(read_number(self.h, "h"), self.kernel)
