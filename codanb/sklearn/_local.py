"""α-kNN and α-kernel regression as estimators."""

from typing import Any

import codanb

from .._runtime.typing import Data
from .._tables import Table, read_count, read_number
from ._regressors import ResponseRegressor


class _LocalRegressor(ResponseRegressor):
    """The fitted model is `model_`."""

    def _fit_model(self, x: Table, y: Data, **options: Any) -> codanb.LocalFit:
        raise NotImplementedError

    def _learn(self, x: Table, y: Data) -> None:
        read_number(self.alpha, "alpha")  # the functions would also take a grid
        options = self.get_params()
        del options["progress"]
        self.model_ = self._fit_model(x, y, **options)

    def _predict(self, x: Data) -> Data:
        return self.model_.predict(x, workers=self.workers, progress=self.progress)


class AlphaKNNRegressor(_LocalRegressor):
    """`codanb.fit_alpha_knn`, for one alpha and one k.

    To search over these, `codanb.tune_alpha_knn` is far faster than ``GridSearchCV``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKNNRegressor
    >>> AlphaKNNRegressor(k=2).fit([[0], [1], [5]], [[8, 2], [6, 4], [1, 9]]).predict([[0.4]])
    array([[0.7, 0.3]])
    """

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

    def _fit_model(self, x: Table, y: Data, **options: Any) -> codanb.LocalFit:
        if read_count(self.k, "k") > x.n_rows:  # in the words that scikit-learn's tools know
            raise ValueError(f"k is {self.k}, but X has n_samples={x.n_rows}. Use k <= {x.n_rows}.")
        return codanb.fit_alpha_knn(x, y, **options)


class AlphaKernelRegressor(_LocalRegressor):
    """`codanb.fit_alpha_kernel`, for one alpha and one h.

    The bandwidth is in the units of X: set it, or use ``standardize=True``.

    Examples
    --------
    >>> from codanb.sklearn import AlphaKernelRegressor
    >>> AlphaKernelRegressor(h=0.5).fit([[0], [1]], [[8, 2], [6, 4]]).predict([[0.5]])
    array([[0.7, 0.3]])
    """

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

    def _fit_model(self, x: Table, y: Data, **options: Any) -> codanb.LocalFit:
        read_number(self.h, "h")
        return codanb.fit_alpha_kernel(x, y, **options)
