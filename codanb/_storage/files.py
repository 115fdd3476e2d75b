"""`save` and `load`."""

import io
import os
from pathlib import Path
from typing import IO, Any

from . import archive, local, predictor, response
from .archive import Damaged
from .codecs import OneOf
from .versions import current_version, migrate

File = str | os.PathLike[str] | IO[bytes]

RESULT = OneOf(
    predictor.REDUCTION,
    predictor.COORDINATE_MAP,
    predictor.GLM,
    predictor.GLM_TUNING,
    predictor.LASSO,
    response.LINEAR_RESPONSE,
    response.DIRICHLET,
    response.PREDICTION_REGION,
    response.ICE,
    local.KNN,
    local.KERNEL,
    local.KNN_TUNING,
    local.KERNEL_TUNING,
)


def _check_stream(file: Any, method: str) -> None:
    if not hasattr(file, method) or isinstance(file, io.TextIOBase):
        raise ValueError(f"path must be a path, or a file open in binary mode; got {file!r:.60}.")


def save(fit: Any, path: File) -> None:
    """Write a fitted result to a file that this and every later release can `load`.

    It holds no training rows, except for a local model. What waits for its first use, such as a
    large covariance, is computed now if the fitted data are unchanged.

    Parameters
    ----------
    fit
        Anything that a fitting or tuning function returns, or `coordinates` or `ice`.
    path : path, or file open in binary mode
        A path gets the whole new file or keeps its old one, even if the process is killed.

    Examples
    --------
    >>> import io
    >>> fit = cb.kl_regression([0, 0, 1, 1], [[2, 0, 2], [2, 2, 0], [1, 2, 1], [1, 2, 1]])
    >>> cb.save(fit, file := io.BytesIO())
    >>> cb.load(file).predict([1])
    array([[0.25, 0.5 , 0.25]])
    """
    if type(fit) not in RESULT.by_type:
        raise ValueError(
            f"fit must be one of codanb's fitted results; got a {type(fit).__name__}. "
            "Call save(fit, path). Of an estimator, pass its result_, model_ or reduction_."
        )
    tree = RESULT.write(fit)
    if isinstance(path, str | os.PathLike):
        with archive.replacing(Path(path)) as stream:
            archive.write(stream, current_version(), tree)
    else:
        _check_stream(path, "write")
        archive.write(path, current_version(), tree)


def load(path: File) -> Any:
    """Read a result that `save` wrote, in this or an earlier release. No code in the file is run.

    Parameters
    ----------
    path : path, or seekable file open in binary mode

    Returns
    -------
    A result of the class that was saved. A local model builds its index again.

    Raises
    ------
    ValueError
        If the file is damaged, is not from `save`, or is in a newer release's format.
    """
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as stream:
            return _read(stream, repr(os.fspath(path)))
    _check_stream(path, "read")
    if not getattr(path, "seekable", lambda: hasattr(path, "seek"))():
        raise ValueError("path is a stream that cannot seek. Pass io.BytesIO(path.read()).")
    return _read(path, "The file")


def _read(stream: IO[bytes], name: str) -> Any:
    try:
        reader = archive.Reader(stream)
        if (version := reader.version()) > current_version():
            raise ValueError(
                f"{name} has format version {version}, but this release of codanb reads only up "
                f"to version {current_version()}. Upgrade codanb."
            )
        return RESULT.read(migrate(reader.tree(), version))
    except (Damaged, RecursionError) as error:
        raise ValueError(
            f"{name} is damaged, or was not written by codanb.save: {error}. Copy it again, or "
            "fit and save again."
        ) from error
