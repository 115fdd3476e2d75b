"""The arguments of `glm` as one set of rows, read the same way at fitting and at prediction."""

from dataclasses import dataclass

import numpy as np

from .._runtime.typing import Data, Floats
from .._tables import (
    Argument,
    Table,
    check_finite,
    check_fits_in_memory,
    check_same_rows,
    read_vector,
    reject_cells,
)
from .._tables.covariates import Covariates, Encoding, read_covariates


@dataclass
class Observations:
    parts: Table
    y: Table | None
    covariates: Covariates | None
    offset: Floats  # the log of the exposure, or zeros
    index: Data  # of the first pandas argument

    def predictors(self, coordinates: Floats) -> Floats:
        """The covariates' terms and then the coordinates, with a row for each."""
        n_terms = 0 if self.covariates is None else len(self.covariates.encoding.terms)
        shape = (n_terms + coordinates.shape[1], len(coordinates))
        check_fits_in_memory((2, *shape), "The design", "Merge categories, or use fewer rows.")
        out = np.empty(shape)
        if self.covariates is not None:
            rows, codes = iter(out), iter(self.covariates.codes)
            numeric = self.covariates.numeric
            numbers = iter([] if numeric is None else numeric.column_arrays())
            for levels in self.covariates.encoding.levels:
                if levels is None:
                    next(rows)[:] = next(numbers)
                else:
                    column = next(codes)
                    for position in range(1, len(levels)):
                        np.equal(column, position, out=next(rows))
        out[n_terms:] = coordinates.T
        return out


def read_observations(
    parts: Table, y: Table | None, covariates: Data, exposure: Data, fitted: Encoding | None = None
) -> Observations:
    tables: list[Argument] = [parts] if y is None else [parts, y]
    encoded = None
    if covariates is not None:
        encoded = read_covariates(covariates, "covariates", fitted)
        if encoded.numeric is not None:
            check_finite(encoded.numeric)
        tables.append(encoded)
    offset = np.zeros(parts.n_rows)
    if exposure is not None:
        sizes = read_vector(exposure, "exposure")
        remedy = "Exposure must be positive: drop that row, since it could have no events."
        reject_cells(sizes, lambda v: v <= 0, "a zero or negative value ({:g})", remedy)
        if sizes.n_rows > 1 or np.ndim(exposure):  # a single number serves every row
            tables.append(sizes)
    check_same_rows(*tables)
    if exposure is not None:
        offset += np.log(sizes.whole()[:, 0])
    index = next((table.index for table in tables if table.index is not None), None)
    return Observations(parts, y, encoded, offset, index)
