"""New rows for a model whose predictor is a composition: their arguments, and their results."""

import numpy as np

from .._fitting.observations import Observations
from .._runtime.typing import Data, Floats, Labelled
from .._tables import Covariates, Encoding, Table, check_finite, read_covariates
from .._tables.containers import take_apart
from .._tables.labels import label
from .._tables.table import outline
from .coordinates import Coordinates


def read_new_parts(
    parts: Data, coordinates: Coordinates | None, covariates: Data, workers: int | None
) -> Table | None:
    if coordinates is None:  # the parts can still count and label the rows
        if parts is None or covariates is not None:
            return None
        return (
            parts
            if isinstance(parts, Table)
            else outline(take_apart(parts, "parts", "row"), "parts", "row")
        )
    if parts is None:
        raise ValueError("The fit has a composition. Pass the same parts.")
    table = coordinates.read(parts, "parts")
    coordinates.check(table, workers)
    return table


def read_new_covariates(
    covariates: Data,
    encoding: Encoding | None,
    exposure: Data,
    has_exposure: bool,
    workers: int | None,
) -> Covariates | None:
    """Covariates and an exposure are needed exactly if the fit had them."""
    if (covariates is None) != (encoding is None):
        raise ValueError(
            "The fit has covariates. Pass the same columns as covariates=."
            if covariates is None
            else "The fit has no covariates. Leave them out, or fit again with them."
        )
    if (exposure is not None) != has_exposure:
        raise ValueError(
            "The fit has an exposure. Pass exposure=, or exposure=1 for rates."
            if exposure is None
            else "The fit has no exposure. Leave it out, or fit again with it."
        )
    encoded = None if encoding is None else read_covariates(covariates, "covariates", encoding)
    if encoded is not None and encoded.numeric is not None:
        check_finite(encoded.numeric, workers)
    return encoded


def reject_overflow(eta: Floats) -> Floats:
    if not np.isfinite(eta).all():
        raise ValueError(
            f"The predictors are so large in row {np.isfinite(eta).argmin()} that the prediction "
            "overflows. Check their units."
        )
    return eta


def label_predictions(values: Floats, rows: Observations) -> Labelled:
    if len(values) == 1 and (not rows.arguments or (rows.parts and len(rows.parts.shape) == 1)):
        return float(values[0])
    return values if rows.index is None else label(values, rows.index)
