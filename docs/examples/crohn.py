"""Which gut bacteria tell Crohn's disease from controls: the zero-sum lasso."""

import numpy as np
import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot
from scipy.stats import mannwhitneyu

import codanb as cb
from codanb import plot

N_REPEATS, N_FOLDS = 5, 10

arguments = read_arguments(__doc__, csv="a column crohn (0 or 1), and positive counts of taxa")
rng = np.random.default_rng(0)
if arguments.csv:
    taxa = pd.read_csv(arguments.csv)
    ill = taxa.pop("crohn")
else:
    taxa = pd.DataFrame(rng.lognormal(size=(200, 12))).add_prefix("genus ")
    ill = (np.log(taxa["genus 0"] / taxa["genus 1"]) > rng.logistic(size=200)).astype(int)

fit = cb.lasso(taxa, ill, family="binomial")
print(fit)
table = pd.concat([fit.coef, fit.stability(1000)], axis=1)
print("\nSelected in at least 90% of half-samples:")
print(table[table.stability >= 0.9].sort_values("coef", ascending=False).round(2))


def held_out_auc(folds, rule):
    """Each row is predicted by a model that was tuned and fitted without it."""
    risk = np.empty(len(ill))
    for fold in range(N_FOLDS):
        test = folds == fold
        model = cb.lasso(taxa[~test], ill[~test], family="binomial", rule=rule)
        risk[test] = model.predict(taxa[test])
    cases, controls = risk[ill == 1], risk[ill == 0]
    return mannwhitneyu(cases, controls).statistic / (len(cases) * len(controls))


print(f"\nHeld-out AUC in {N_REPEATS} random splits into {N_FOLDS} folds:")
splits = [rng.permutation(len(ill)) % N_FOLDS for _ in range(N_REPEATS)]
for rule in ("1se", "best"):
    print(f"{rule:>5}", *(f"{held_out_auc(folds, rule):.3f}" for folds in splits))

figure, (left, right) = pyplot.subplots(1, 2, figsize=(13, 4.8), layout="constrained")
plot.lasso_scores(fit, ax=left)
plot.lasso_path(fit, ax=right)
finish(figure, arguments)
