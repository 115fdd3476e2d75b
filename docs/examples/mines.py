"""Gan and Valdez's study of mine injuries, with two more models that need no zero replacement."""

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot

import codanb as cb
from codanb import plot
from codanb.datasets import MINE_PARTS, make_mines
from codanb.demo import evaluate, paper_models, read_mines, show

arguments = read_arguments(__doc__, csv="the mine data")
mines = read_mines(arguments.csv) if arguments.csv else make_mines(5000)
hours = mines[MINE_PARTS].rename(columns=lambda name: name.removeprefix("PCT_HRS_").lower())

models = [
    *paper_models(mines),
    ("alpha = 0.5", hours, {"coords": "alpha", "alpha": 0.5}),
    ("nonzero", hours, {"coords": "nonzero"}),
]
fits, measures = {}, {}
for name, parts, options in models:
    fits[name], measures[name] = evaluate(mines, parts, **options)
print(show(pd.DataFrame(measures).T))
print("\nP-values of the components")
pvalues = pd.DataFrame({name: fits[name].pvalues[-5:] for name in ("NBPCA", "NBEPCA")})
print(pvalues.T.to_string(float_format="{:.4f}".format))

figure, axes = pyplot.subplots(3, 3, figsize=(16, 12), layout="constrained")
plot.bars(hours[:10], ax=axes[0, 0]).set_title("Hours of the first ten rows")
hours.plot.box(ax=axes[0, 1], rot=90, sym=".", ylabel="share", title="Hours of all rows")
mines["NUM_INJURIES"].plot.hist(ax=axes[0, 2], bins=40, logy=True, xlabel="injuries")
mines.plot.scatter("AVG_EMP_TOTAL", "NUM_INJURIES", s=4, ax=axes[1, 0])
positive = cb.replace_zeros(hours, 1e-6, method="simple")
reduction = cb.pca(positive, 9)
plot.scree(reduction, ax=axes[1, 1]).set_title("clr-PCA")
plot.biplot(reduction, max_arrows=4, ax=axes[1, 2]).set_title("clr-PCA")

test = mines[mines["YEAR"] == mines["YEAR"].max()]
best = fits["alpha = 0.5"]
mean = best.predict(hours.loc[test.index], covariates=test, exposure=test["AVG_EMP_TOTAL"])
plot.count_frequencies(test["NUM_INJURIES"], mean, best.dispersion, ax=axes[2, 0])
axes[2, 0].set_title("alpha = 0.5: mines with each count, out of sample")

effects = fits["NBILR"].part_effects().set_axis(hours.columns)
plot.part_effects(effects, ax=axes[2, 1]).set_title("NBILR")
typical = hours[mines["TYPE_OF_MINE"] == "Underground"].mean()
moves = {
    f"to {target}": best.reallocate("underground", target, np.linspace(0, 0.2, 21), at=typical)
    for target in ("office", "mill_prep")
}
plot.reallocation(moves, ax=axes[2, 2]).set_title("alpha = 0.5: moving hours from underground")
finish(figure, arguments)
