"""What `lasso` returns."""

import warnings
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ..._fitting.design import Design
from ..._fitting.observations import Observations, read_observations
from ..._fitting.result import plain_index
from ..._fitting.source import Chunk, open_rows
from ..._fitting.training import Training
from ..._runtime.blas import serial_blas
from ..._runtime.errors import ConvergenceWarning
from ..._runtime.typing import Data, Floats, Ints, Labelled
from ..._tables import read_count, read_flag, read_parts
from ..._tables.deferral import lazy_for_dask
from ..._tables.labels import label, named_index
from ..families import Family
from ..new_rows import label_predictions, read_new_covariates, reject_overflow
from .resampling import Validation, selection_shares

_PARTS_PRINTED = 20


def warn_unsettled(function: str) -> None:
    warnings.warn(
        f"{function} did not converge at some penalties, so it may select the wrong parts there. "
        "Use larger penalties, or look for extreme values.",
        ConvergenceWarning,
        stacklevel=3,
    )


def _linear_predictor(
    chunk: Chunk, design: Design, free_coef: Floats, chosen: Ints, coef: Floats
) -> Floats:
    parts = chunk.observations.parts
    assert parts is not None
    logs = np.log(parts.source[chunk.rows][:, chosen], dtype=np.float64)
    others = Chunk(replace(chunk.observations, parts=None), chunk.rows, design)
    return design.predict(others, free_coef)[0] + chunk.offset + np.einsum("ij,j->i", logs, coef)


@dataclass(frozen=True, eq=False, repr=False)
class LassoResult:
    """A fit from `lasso`. Each table is a new copy, which is free to be edited.

    It has no p-values: the usual ones do not hold for parts that the data have selected.

    Attributes
    ----------
    coef : Series
        What multiplies the log of each part. It sums to zero, and is zero for a part that is not
        selected. Parts without names are numbered from 0.
    intercept : float
    covariate_coef : Series
    selected : list
        The parts whose coefficient is not zero. It may be empty.
    penalty, l1_ratio : float
    path : DataFrame
        `coef` on all rows, with a row for each penalty, the largest first.
    scores : DataFrame or None
        For each penalty, the mean held-out ``deviance`` (the squared error, if Gaussian), its
        ``stderr`` over the folds, and ``n_selected`` on all rows. None after a single penalty.
    rule : str or None
        The rule that chose the penalty.
    family : str
    converged : bool
        Whether the optimality conditions hold at every penalty, and in every fold.
    n_iter : int
        Newton steps along the path on all rows.
    part_names : tuple or None
    """

    penalty: float
    l1_ratio: float
    rule: str | None
    converged: bool
    n_iter: int
    part_names: tuple[Hashable, ...] | None
    _family: Family
    _design: Design  # of the intercept and the covariates
    _free_coef: Floats
    _has_exposure: bool
    _shape: tuple[int, int]  # rows and parts
    _penalties: Floats
    _ever_selected: Ints
    _path: Floats  # a column for each of those parts
    _chosen: int
    _validation: Validation | None
    _training: Training

    @property
    def family(self) -> str:
        return self._family.name

    def _parts(self) -> Any:
        return plain_index(self.part_names or range(self._shape[1]), "part")

    def _for_all_parts(self, coef: Floats) -> Floats:
        out = np.zeros((*coef.shape[:-1], self._shape[1]))
        out[..., self._ever_selected] = coef
        return out

    def _selection(self) -> tuple[Ints, Floats]:
        coef = self._path[self._chosen]
        return self._ever_selected[coef != 0], coef[coef != 0]

    def _term_coef(self) -> Floats:
        return (self._design.to_terms(self._free_coef) / self._design.units)[:, 0]

    @property
    def coef(self) -> Labelled:
        return label(self._for_all_parts(self._path[self._chosen]), self._parts(), "coef")

    @property
    def intercept(self) -> float:
        return float(self._term_coef()[0])

    @property
    def covariate_coef(self) -> Labelled:
        return label(self._term_coef()[1:], plain_index(self._design.names[1:]), "coef")

    @property
    def selected(self) -> list[Hashable]:
        names = self.part_names or range(self._shape[1])
        return [names[j] for j in self._selection()[0]]

    @property
    def path(self) -> Labelled:
        penalties = named_index(self._penalties.copy(), "penalty")
        return label(self._for_all_parts(self._path), penalties, self._parts())

    @property
    def scores(self) -> Labelled:
        if self._validation is None:
            return None
        values = np.column_stack([self._validation.deviance, self._validation.stderr])
        table = label(
            values, named_index(self._penalties.copy(), "penalty"), ["deviance", "stderr"]
        )
        return table.assign(n_selected=np.count_nonzero(self._path, axis=1))

    def _read(
        self, parts: Data, covariates: Data, exposure: Data, workers: int | None
    ) -> Observations:
        encoding = self._design.layout.encoding
        table = read_parts(
            parts,
            "parts",
            zeros=False,
            columns=self.part_names,
            n_columns=self._shape[1],
            workers=workers,
        )
        encoded = read_new_covariates(covariates, encoding, exposure, self._has_exposure, workers)
        return read_observations(encoded, table, exposure=exposure)

    @lazy_for_dask("parts", "covariates", "exposure", columns=lambda fit: None)
    def predict(
        self,
        parts: Data,
        *,
        covariates: Data = None,
        exposure: Data = None,
        link: bool = False,
        workers: int | None = None,
    ) -> Labelled:
        """The mean response of each new row, or with ``link=True`` its linear predictor.

        Frames are matched by column name. `covariates` and `exposure` are needed exactly if the
        fit had them; ``exposure=1`` gives rates. A single 1-d composition gives a float.
        """
        link, rows = read_flag(link, "link"), self._read(parts, covariates, exposure, workers)
        source = open_rows(rows, workers, self._design.layout.width + self._shape[1])
        with serial_blas():
            eta = source.map(
                _linear_predictor, (), self._design, self._free_coef, *self._selection()
            )
        reject_overflow(eta)
        return label_predictions(eta if link else self._family.mean(eta), rows)

    def stability(
        self,
        n_samples: int = 100,
        *,
        rng: Any = 0,
        workers: int | None = None,
        progress: bool = True,
    ) -> Labelled:
        """Each part's share of `n_samples` random halves of the rows that select it, at `penalty`.

        It reads the fitted data again, so call it before they change or the fit is pickled.

        Returns
        -------
        Series

        Examples
        --------
        >>> rng = np.random.default_rng(0)
        >>> parts = rng.lognormal(size=(100, 500))
        >>> y = np.log(parts[:, 3] / parts[:, 7]) + rng.normal(0, 0.5, 100)
        >>> shares = cb.lasso(parts, y, family="gaussian").stability()
        >>> shares.index[shares > 0.9].tolist()
        [3, 7]
        """
        count = read_count(n_samples, "n_samples")
        seeds = np.random.default_rng(rng).integers(2**63, size=count).tolist()
        progress, observations = read_flag(progress, "progress"), self._training.reread("stability")
        with serial_blas():
            shares, converged = selection_shares(
                observations, self._family, self.penalty, self.l1_ratio, seeds, workers, progress
            )
        if not converged:
            warn_unsettled("stability")
        return label(shares, self._parts(), "stability")

    def _describe_tuning(self, found: Validation) -> list[str]:
        best, count = int(found.deviance.argmin()), len(self._penalties)
        deviance = found.deviance
        lines = [
            f"chosen by rule {self.rule!r} among {count} penalties, in {found.n_folds} folds",
            f"held-out deviance {deviance[self._chosen]:.4g}; least {deviance[best]:.4g}"
            f" (stderr {found.stderr[best]:.2g}); at the largest penalty {deviance[0]:.4g}",
        ]
        if best == count - 1 > 0:
            lines.append("The smallest penalty scores best: a smaller one may score better.")
        if found.n_unscored:
            lines.append(
                f"{found.n_unscored:,} row(s) were not scored: without their fold, a covariate "
                "separates y and predicts them infinitely."
            )
        return lines

    def __repr__(self) -> str:
        (n_rows, n_parts), names, (_, coef) = self._shape, self.selected, self._selection()
        if self.part_names is None:
            names = [f"part {j}" for j in names]
        mixing = "" if self.l1_ratio == 1 else f", l1_ratio {self.l1_ratio:g}"
        lines = [
            f"Zero-sum lasso ({self.family}): {len(names):,} of {n_parts:,} parts selected, "
            f"{n_rows:,} rows",
            f"penalty {self.penalty:.4g}{mixing}{'' if self.converged else ', not converged'}",
        ]
        if self._validation is not None:
            lines += self._describe_tuning(self._validation)
        if not names:
            lines.append(
                "The model is empty: no part is selected, and predictions ignore the parts."
            )
        largest = np.argsort(-np.abs(coef), kind="stable")[:_PARTS_PRINTED]
        lines += [f"{coef[j]:+10.4g}  {names[j]}" for j in sorted(largest, key=lambda j: -coef[j])]
        if len(names) > _PARTS_PRINTED:
            lines.append(f"and {len(names) - _PARTS_PRINTED:,} smaller ones, in coef")
        return "\n  ".join(lines)
