"""The slides' simulation: KL divergence of α-kNN and α-kernel, relative to KL regression."""

from itertools import product

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot
from tqdm import tqdm

import codanb as cb
from codanb.datasets import make_polynomial, make_segmented

RELATIONSHIPS = {"polynomial": make_polynomial, "segmented": make_segmented}
ZEROS = {"no zeros": False, "zeros": True}
PART_COUNTS = [3, 5, 7, 10]
TEST_ROWS = 500
arguments = read_arguments(__doc__, quick="two sizes and two repeats, in place of 19 and 100")
sizes, repeats = ([100, 300], 2) if arguments.quick else (range(100, 1001, 50), 100)


def ratios(relationship, zeros, n_parts, n, seed):
    """Tune on n rows, and score on further rows that no fit has seen."""
    x, y = RELATIONSHIPS[relationship](n + TEST_ROWS, n_parts, zeros=ZEROS[zeros], rng=seed)
    alpha = np.arange(1 if ZEROS[zeros] else -4, 5) / 4
    fits = [
        cb.kl_regression(x[:n], y[:n]),
        cb.tune_alpha_knn(x[:n], y[:n], alpha=alpha, k=range(2, 51), progress=False),
        cb.tune_alpha_kernel(x[:n], y[:n], alpha=alpha, progress=False),
    ]
    losses = np.array([cb.kl_divergence(y[n:], fit.predict(x[n:])).mean() for fit in fits])
    return losses[1:] / losses[0]


runs = pd.MultiIndex.from_product(
    [RELATIONSHIPS, ZEROS, PART_COUNTS, sizes, range(repeats)],
    names=["relationship", "zeros", "D", "n", "seed"],
)
results = pd.DataFrame(
    [ratios(*run) for run in tqdm(runs, disable=None)], runs, ["α-kNN", "α-kernel"]
)
# A test row can have a part that all its neighbours lack. Its KL is infinite, and so is any mean.
medians = results.groupby(level=runs.names[:-1]).median()
ends = medians.loc[:, :, :, [sizes[0], sizes[-1]]].unstack("n")
print(f"Median ratio to KL regression, over {repeats} repeats")
print(ends.to_string(float_format="{:.2f}".format))
print(f"\nRuns with an infinite divergence, of {len(runs):,}:", np.isinf(results).sum().to_dict())

figure, axes = pyplot.subplots(
    2, 2, figsize=(11, 7), sharex=True, sharey=True, layout="constrained"
)
for ax, (relationship, zeros) in zip(axes.flat, product(RELATIONSHIPS, ZEROS), strict=True):
    for colour, n_parts in enumerate(PART_COUNTS):
        for method, style in zip(medians, ("-", "--"), strict=True):
            curve = medians.loc[relationship, zeros, n_parts][method]
            ax.plot(curve, style, color=f"C{colour}", label=f"{method}, D = {n_parts}")
    ax.axhline(1, color="0.3", linewidth=0.8)
    ax.set(title=f"{relationship}, {zeros}", xlabel="n", ylabel="ratio of KL divergences")
    ax.label_outer()
figure.legend(*ax.get_legend_handles_labels(), loc="outside right center", frameon=False)
finish(figure, arguments)
