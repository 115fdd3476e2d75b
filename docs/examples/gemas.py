"""European soils against climate: cross-validated correlations, part by part."""

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot

import codanb as cb
from codanb import plot
from codanb.datasets import make_polynomial

CLIMATE = ["MeanTemp", "AnnPrec"]
arguments = read_arguments(__doc__, csv="columns MeanTemp, AnnPrec, and the parts from sand to LOI")
if arguments.csv:
    soils = pd.read_csv(arguments.csv)
    y = soils.loc[:, "sand":"LOI"].dropna()
    print(f"{len(y):,} of {len(soils):,} rows have all their parts.\n")
    x, y = soils.loc[y.index, CLIMATE], cb.closure(y)
else:
    x, y = make_polynomial(200, 6, n_predictors=2)
    x, y = pd.DataFrame(x, columns=CLIMATE), pd.DataFrame(y).add_prefix("part ")

methods = {
    "KL": cb.kl_regression,
    "α-kNN": lambda x, y: cb.tune_alpha_knn(x, y, standardize=True),
    "α-kernel": lambda x, y: cb.tune_alpha_kernel(x, y, standardize=True),
}
# Tuning is repeated inside each fold, so no prediction has seen its own row.
folds = np.random.default_rng(0).permutation(len(x)) % 10
predictions = {
    name: pd.concat(
        fit(x[folds != f], y[folds != f]).predict(x[folds == f]) for f in range(10)
    ).loc[y.index]
    for name, fit in methods.items()
}
table = pd.DataFrame({name: y.corrwith(fitted) for name, fitted in predictions.items()})
print(table.to_string(float_format="{:.2f}".format))
print("\nMean KL divergence")
for name, fitted in predictions.items():
    print(f"{name:9}{cb.kl_divergence(y, fitted).mean():.5f}")

figure, (left, right) = pyplot.subplots(1, 2, figsize=(13, 5), layout="constrained")
table.plot.bar(ax=left, ylabel="correlation of observed and predicted", width=0.8)
plot.observed_predicted(y, predictions["α-kernel"], log=True, ax=right).set_title("α-kernel")
finish(figure, arguments)
