"""An inverse map refuses a labelled frame that another map made."""

import io
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import codanb as cb

PARTS = pd.DataFrame(np.random.default_rng(0).dirichlet([9] * 4, 6), columns=[*"abcd"])
PIVOT = cb.pivot_basis(4)


def with_option(forward, inverse, **option):
    return partial(forward, **option), partial(inverse, **option)


MAPS = {
    "ilr": (cb.ilr, cb.ilr_inv),
    "pivot": with_option(cb.ilr, cb.ilr_inv, basis=PIVOT),
    "opposite sign": with_option(cb.ilr, cb.ilr_inv, basis=-cb.helmert_basis(4)),
    "other row order": with_option(cb.ilr, cb.ilr_inv, basis=PIVOT[::-1]),
    "alr": (cb.alr, cb.alr_inv),
    "alpha 0.5": with_option(cb.alpha_transform, cb.alpha_transform_inv, alpha=0.5),
    "alpha 0.25": with_option(cb.alpha_transform, cb.alpha_transform_inv, alpha=0.25),
}


def through_parquet(z):
    return pd.read_parquet(io.BytesIO(z.to_parquet()))


@pytest.mark.parametrize("made_by", MAPS)
@pytest.mark.parametrize(
    "handle", [through_parquet, lambda z: z.iloc[2], lambda z: z.iloc[:, ::-1]]
)
def test_only_its_own_inverse_takes_a_frame(made_by, handle):
    forward, inverse = MAPS[made_by]
    z = handle(forward(PARTS))
    assert_allclose(inverse(z), PARTS if z.ndim == 2 else PARTS.iloc[2])
    for other in [cb.clr_inv] + [pair[1] for name, pair in MAPS.items() if name != made_by]:
        with pytest.raises(ValueError, match=r"z was made by .* z\.to_numpy\(\)"):
            other(z)
        assert_allclose(other(z.to_numpy()).sum(axis=-1), 1)


def test_the_same_map_in_another_form():
    named = pd.DataFrame(PIVOT, columns=PARTS.columns)
    z = cb.ilr(PARTS, PIVOT)
    for parts in [
        cb.ilr_inv(cb.ilr(PARTS), cb.helmert_basis(4)),
        cb.ilr_inv(cb.alpha_transform(PARTS, 0)),
        cb.alpha_transform_inv(cb.ilr(PARTS, cb.helmert_basis(4)), 0),
        cb.ilr_inv(z, PIVOT.astype(np.float32)),
        cb.ilr_inv(z, named[[*"dbca"]])[[*"abcd"]],
        cb.ilr_inv(cb.ilr(PARTS[[*"dbca"]], named), named),
        cb.clr_inv(z @ PIVOT),
        cb.ilr_inv(z @ (PIVOT @ cb.helmert_basis(4).T)),
    ]:
        assert_allclose(parts, PARTS, rtol=1e-6)
    with pytest.raises(ValueError, match="another basis"):
        cb.ilr_inv(z, named.set_axis([*"dbca"], axis=1))
