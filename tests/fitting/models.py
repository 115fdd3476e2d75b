"""Every likelihood behind one call, for the tests that all of them must pass."""

import numpy as np
import pandas as pd
from statsmodels.genmod import families

import codanb as cb

FAMILIES = {
    **{name: name for name in ("gaussian", "poisson", "negbin", "binomial", "gamma")},
    "tweedie": families.Tweedie(var_power=1.5),
    "probit": families.Binomial(families.links.Probit()),
}
MODELS = [*FAMILIES, "kl", "logratio"]


def simulate(model, rng, n=240):
    """Arguments with a row for each observation."""
    x = pd.DataFrame({"kind": rng.choice([*"abc"], n), "age": rng.normal(50, 9, n)})
    parts = pd.DataFrame(rng.dirichlet([3, 4, 5], n), columns=[*"uvw"])
    mean = np.exp(0.02 * (x.age - 50) + 0.4 * (x.kind == "b")).to_numpy()
    if model not in FAMILIES:
        return {"x": x, "y": parts.assign(u=parts.u * mean)}
    mean = mean * np.sqrt(parts.u / parts.w).to_numpy()
    y = rng.negative_binomial(2, 1 / (1 + mean))
    y = {"binomial": y > 1, "probit": y > 1, "gamma": y + 0.5, "tweedie": y / 3}.get(model, y)
    data = {"parts": parts, "y": pd.Series(y), "covariates": x}
    if model in ("poisson", "negbin", "gamma", "tweedie"):
        data["exposure"] = pd.Series(rng.uniform(1, 2, n))
    return data


def fit(model, data, **options):
    if model in FAMILIES:
        return cb.glm(**data, family=FAMILIES[model], **options)
    return getattr(cb, f"{model}_regression")(**data, **options)


def take(data, rows):
    return {name: values.iloc[rows].reset_index(drop=True) for name, values in data.items()}
