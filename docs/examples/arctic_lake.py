"""Sand, silt and clay against depth in an Arctic lake, by all four regressions."""

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot

import codanb as cb
from codanb import plot
from codanb.datasets import make_polynomial

PARTS = ["sand", "silt", "clay"]
arguments = read_arguments(__doc__, csv="columns sand, silt, clay and depth")
if arguments.csv:
    lake = pd.read_csv(arguments.csv)
else:
    x, y = make_polynomial(39, 3)
    lake = pd.DataFrame(y, columns=PARTS).assign(depth=50 + 20 * x[:, 0])
depth, sediment = lake["depth"], lake[PARTS]

fits = {
    "log-ratio": cb.logratio_regression(depth, sediment),
    "KL": cb.kl_regression(depth, sediment),
    "α-kNN": cb.tune_alpha_knn(depth, sediment, folds=len(lake)),
    "α-kernel": cb.tune_alpha_kernel(depth, sediment, folds=len(lake)),
}
print(*fits.values(), sep="\n\n")

figure = pyplot.figure(figsize=(13, 5.5), layout="constrained")
curves, path = (figure.add_subplot(1, 2, i, projection="ternary") for i in (1, 2))
depths = np.linspace(depth.min(), depth.max(), 100)
for name, fit in fits.items():
    plot.ternary(sediment, fit.predict(depths), label=name, ax=curves)
plot.frechet_path(sediment.loc[depth.nsmallest(15).index], ax=path)
finish(figure, arguments)
