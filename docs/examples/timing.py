"""The slides' timing table: seconds to fit and predict 1,000 new rows, up to ten million rows."""

import timeit

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot

import codanb as cb
from codanb.datasets import make_polynomial

arguments = read_arguments(__doc__, quick="thousands of rows in place of millions")
sizes = np.arange(1, 11) * (1000 if arguments.quick else 1_000_000)
x_new = np.random.default_rng(1).standard_normal(1000)
alphas, bandwidths = np.arange(11) / 10, np.geomspace(0.05, 1, 10)
methods = {
    "OLS": lambda x, y: cb.logratio_regression(x, y).predict(x_new),
    "α-kNN": lambda x, y: cb.alpha_knn(x, y, x_new, alpha=alphas, k=range(2, 101)),
    "α-kernel": lambda x, y: cb.alpha_kernel(x, y, x_new, alpha=alphas, h=bandwidths),
    "KL": lambda x, y: cb.kl_regression(x, y).predict(x_new),
}


def seconds(method, x, y):
    return min(timeit.repeat(lambda: method(x, y), number=1, repeat=3))  # the first may compile


columns = {}
for n_parts in (7, 10):
    x, y = make_polynomial(sizes[-1], n_parts)
    for name, method in methods.items():
        columns[f"D = {n_parts}", name] = [seconds(method, x[:n], y[:n]) for n in sizes]
table = pd.DataFrame(columns, pd.Index(sizes, name="n"))
print(table.rename(index="{:,}".format).to_string(float_format="{:.3f}".format))

figure, ax = pyplot.subplots(layout="constrained")
table["D = 10"].plot(ax=ax, marker="o", ylabel="seconds", title="D = 10")
finish(figure, arguments)
