"""How often KL regression's 95% intervals cover the truth: python -m benchmarks.coverage."""

import numpy as np

import codanb as cb

REPEATS, PRECISION = 2000, 20
CLUSTERS = np.repeat(np.arange(8), [5, 8, 12, 20, 25, 40, 60, 130])
PREDICTORS = {
    "Normal, n = 15": lambda rng: rng.normal(size=15),
    "Lognormal, n = 39": lambda rng: rng.lognormal(size=39),
    "Indicator, 1 row of 40": lambda rng: np.arange(40) < 1,
    "Indicator, 3 rows of 60": lambda rng: np.arange(60) < 3,
    "Indicator, 6 rows of 500": lambda rng: np.arange(500) < 6,
    "Normal, n = 200, unequal variance": lambda rng: rng.normal(size=200),
    "Normal, n = 200, lognormal weights": lambda rng: rng.normal(size=200),
    "Normal, 8 clusters of 5 to 130 rows": lambda rng: (
        rng.normal(size=300) + rng.normal(size=8)[CLUSTERS]
    ),
    "Indicator, 3 of those 8 clusters": lambda rng: (rng.permutation(8) < 3)[CLUSTERS],
}


def coverage(case, errors):
    rng, covered = np.random.default_rng(1), []
    # Cluster effects would shrink the slope of the mean, unless it is 0.
    slopes = np.array([0, 0, 0] if "cluster" in case else [0, 0.2, -0.1])
    for _ in range(REPEATS):
        x, options = PREDICTORS[case](rng).astype(float), {}
        logs = np.outer(x, slopes) + [0, 0.3, -0.5]
        if "cluster" in case:
            options["clusters"] = CLUSTERS
            logs += rng.normal(0, 0.3, (8, 3))[CLUSTERS]
        if "weights" in case:
            options["weights"] = rng.lognormal(0, 0.7, len(x))
        precision = PRECISION * np.exp(-x[:, None] * ("unequal" in case))
        fit = cb.kl_regression(x, rng.gamma(precision * cb.clr_inv(logs)), errors=errors, **options)
        table = fit.summary().xs("x1", level="term")
        covered.append((table["lower"] < slopes[1:]) & (slopes[1:] < table["upper"]))
    return 100 * np.mean(covered)


if __name__ == "__main__":
    print('| Predictor | `"robust"` | `"HC0"` |\n|---|---:|---:|')
    for name in PREDICTORS:
        print(
            f"| {name} | {coverage(name, 'robust'):.1f} | {coverage(name, 'HC0'):.1f} |", flush=True
        )
