"""Awkward predictors, and a way to see which path a call takes."""

import numpy as np

PREDICTORS = {
    "random": lambda rng, shape: rng.normal(size=shape),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
    "skewed": lambda rng, shape: rng.lognormal(0, 4, shape),
    "clustered": lambda rng, shape: rng.integers(5, size=(shape[0], 1)) * 1e6 + rng.random(shape),
    "tied": lambda rng, shape: rng.integers(3, size=shape) / 10,
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.1),
    "constant": lambda rng, shape: np.ones(shape),
    "far from the origin": lambda rng, shape: 1e8 + rng.integers(50, size=shape),
}


def draw(kind, rng, n, p):
    """Predictors, and queries that are on, among and far from them."""
    x = PREDICTORS[kind](rng, (n, p))
    return x, np.vstack([x[::97][:15], PREDICTORS[kind](rng, (15, p)) + 0.05, x[:4] * -30 + 9])


def spy(monkeypatch, owner, name):
    """A list that gets the arguments of each call."""
    calls, original = [], getattr(owner, name)

    def recording(*arguments):
        calls.append(arguments)
        return original(*arguments)

    monkeypatch.setattr(owner, name, recording)
    return calls
