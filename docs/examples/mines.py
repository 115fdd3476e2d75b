"""Gan and Valdez's study of mine injuries, with two more models that need no zero replacement."""

import numpy as np
import pandas as pd
from common import finish, read_arguments, show
from matplotlib import pyplot

import codanb as cb
from codanb import demo, plot
from codanb.datasets import MINE_PARTS, make_mines

arguments = read_arguments(__doc__, csv="the mine data")
if arguments.csv:
    mines = demo.read_mines(arguments.csv)
else:
    mines = make_mines(5000).assign(US_STATE=np.arange(5000) % 50)
hours = mines[MINE_PARTS].rename(columns=lambda name: name.removeprefix("PCT_HRS_").lower())

models = [
    *demo.paper_models(mines),
    ("alpha = 0.5", hours, {"coords": "alpha", "alpha": 0.5}),
    ("nonzero", hours, {"coords": "nonzero"}),
]
fits, measures = {}, {}
for name, parts, options in models:
    fits[name], measures[name] = demo.evaluate(mines, parts, **options)
print(demo.show(pd.DataFrame(measures).T), end="\n\n")
pvalues = pd.DataFrame({name: fits[name].pvalues[-5:] for name in ("NBPCA", "NBEPCA")})
show("P-values of the components", pvalues.T, digits=4)
print(f"EPCA's mean loss: {fits['NBEPCA'].reduction.loss:.3f}\n")

injuries, year = mines["NUM_INJURIES"], mines["YEAR"]
state = mines["US_STATE"].fillna("unknown")
given = {"covariates": mines[["TYPE_OF_MINE"]], "exposure": mines["AVG_EMP_TOTAL"]}


def held_out_log_likelihood(parts, options):
    """Of each row, under the fit on the other years."""
    values = pd.Series(np.nan, mines.index)
    for held in (year == value for value in set(year)):
        fit = cb.glm(parts, injuries, family="negbin", frequencies=1 - held, **given, **options)
        values[held] = fit.log_likelihood(parts, injuries, by_row=True, **given)
    return values


by_row = pd.DataFrame({name: held_out_log_likelihood(*model) for name, *model in models})
by_year = by_row.groupby(year.to_numpy()).sum().T
show("Log-likelihood of each year, held out", by_year.assign(all=by_year.sum(axis=1)), digits=1)
gain = by_row["nonzero"] - by_row["NB"]
print(
    f"The largest gain of nonzero over NB in one row: {gain.max():.1f}, in {year[gain.idxmax()]}\n"
)

tuning = cb.tune_glm(hours, injuries, family="negbin", folds=year, clusters=state, **given)
show("tune_glm, with a fold for each year", tuning.scores, digits=1)

positive = cb.replace_zeros(hours, 1e-6, method="simple")
effects = {
    "ilr": cb.glm(positive, injuries, family="negbin", **given),
    "ilr, by state": cb.glm(positive, injuries, family="negbin", clusters=state, **given),
    "5 PCs, by state": cb.glm(
        positive, injuries, family="negbin", coords="pca", n_components=5, clusters=state, **given
    ),
}
effects = pd.concat({name: fit.part_effects() for name, fit in effects.items()})
shown = effects.loc[(slice(None), ["underground", "culm_bank", "office"]), "coef":"upper"]
show(f"Part effects on all years, with {state.nunique()} clusters", shown)

others = (mines.index != gain.idxmax()).astype(int)
without = cb.glm(positive, injuries, family="negbin", clusters=state, frequencies=others, **given)
show("ilr, by state, without that one row", without.part_effects().loc[["underground"], :"upper"])

figure, axes = pyplot.subplots(4, 3, figsize=(17, 16), layout="constrained")
plot.bars(hours[:10], ax=axes[0, 0]).set_title("Hours of the first ten rows")
hours.plot.box(ax=axes[0, 1], rot=90, sym=".", ylabel="share", title="Hours of all rows")
injuries.plot.hist(ax=axes[0, 2], bins=40, logy=True, xlabel="injuries")
mines.plot.scatter("AVG_EMP_TOTAL", "NUM_INJURIES", s=4, ax=axes[1, 0])
reduction = cb.pca(positive, 9)
plot.scree(reduction, ax=axes[1, 1]).set_title("clr-PCA")
plot.biplot(reduction, max_arrows=4, groups=mines["TYPE_OF_MINE"], ax=axes[1, 2])
axes[1, 2].set_title("clr-PCA")

test = mines[year == year.max()]
mean = fits["NB"].predict(test, covariates=test, exposure=test["AVG_EMP_TOTAL"])
plot.count_frequencies(test["NUM_INJURIES"], mean, fits["NB"].dispersion, ax=axes[2, 0])
axes[2, 0].set_title("NB: mines with each count, out of sample")
plot.tuning(tuning, ax=axes[2, 1]).set_title("A fold for each year")
plot.part_effects(effects, ax=axes[2, 2]).set_title("Zeros replaced by 1e-6")

best = cb.glm(hours, injuries, family="negbin", coords="alpha", alpha=1.5, clusters=state, **given)
mean, residuals = best.predict(hours, **given), best.residuals(hours, injuries, **given)
plot.residuals(mean, residuals, log=True, ax=axes[3, 0]).set_title("alpha = 1.5")
axes[3, 0].set(yscale="symlog", ylim=(-2, None))
for ax, (kind, source) in zip(
    axes[3, 1:], [("Underground", "underground"), ("Surface", "strip")], strict=True
):
    typical = hours[mines["TYPE_OF_MINE"] == kind].mean()
    moves = {
        f"to {target}": best.reallocate(source, target, np.linspace(0, 0.2, 21), at=typical)
        for target in ("office", "mill_prep")
    }
    plot.reallocation(moves, scale=best.link_scale, ax=ax)
    ax.set_title(f"alpha = 1.5, by state: moving hours from {source}")
finish(figure, arguments)
