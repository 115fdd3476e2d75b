"""How Dutch municipalities share out their budgets, by politics, house values and density."""

import numpy as np
import pandas as pd
from common import finish, read_arguments, show
from matplotlib import pyplot

import codanb as cb
from codanb import plot

PARTS = ["governing", "safety", "education", "recreation", "social", "urbanplanning"]
PREDICTORS = ["minorityleft", "noleft", "houseval", "popdens"]


def simulate(n=400):
    rng = np.random.default_rng(0)
    politics = np.eye(3)[rng.integers(3, size=n), :2]
    x = np.column_stack([politics, rng.lognormal([0.4, -0.8], [0.25, 0.9], (n, 2))])
    mean = cb.alr_inv([0.7, 1.2, 0.4, 1.7, 1.0] + x @ rng.normal(0, 0.15, (4, 5)))
    shares = cb.closure(rng.gamma(40 * mean))
    return pd.DataFrame(np.hstack([x, shares]), columns=PREDICTORS + PARTS)


arguments = read_arguments(__doc__, csv="the city budgets")
cities = pd.read_csv(arguments.csv) if arguments.csv else simulate()
x, budget = cities[PREDICTORS], cities[PARTS]

fit = cb.kl_regression(x, budget)
show("Coefficients, against governing", fit.coef, digits=4)
show("Joint tests", fit.tests())
overall = cb.kl_regression(x, budget, errors="HC0").tests().loc["all"]
print(f"Wald statistic of all slopes under HC0: {overall['statistic'] * overall['df']:.3f}\n")

effects = fit.marginal_effects(x)
points = 100 * effects[["coef", "lower", "upper"]]
show("Marginal effects, in percentage points", points.loc[["houseval", "popdens"]], digits=2)

# A town with the median house value and the baseline's politics, at each density.
town = {"minorityleft": 0, "noleft": 0, "houseval": x["houseval"].median()}
grid = pd.DataFrame(town | {"popdens": np.linspace(x["popdens"].min(), x["popdens"].max(), 60)})
two = pd.DataFrame(town | {"popdens": [0.5, 4.0]}, index=["popdens 0.5", "popdens 4"])
interval = 100 * fit.mean_interval(two)
shares = {column: interval[column].stack() for column in ("mean", "lower", "upper")}
show("Fitted shares, in percent", pd.DataFrame(shares), digits=1)

# A region needs rows that its fit did not see, and so does a check of it.
three = pd.DataFrame({"social": budget["social"], "urbanplanning": budget["urbanplanning"]})
three["other"] = budget.drop(columns=three.columns).sum(axis=1)
rng, held = np.random.default_rng(0), []
for _ in range(100):
    train, calibrate, test = np.array_split(rng.permutation(x.index), 3)
    predicted = cb.kl_regression(x.loc[train], three.loc[train]).predict(x)
    region = cb.prediction_region(three.loc[calibrate], predicted.loc[calibrate])
    held.append(region.contains(three.loc[test], predicted.loc[test]).mean())
print(f"Over 100 splits, 90% regions hold {np.mean(held):.1%} of new towns.")

figure = pyplot.figure(figsize=(15, 10), layout="constrained")
ax = plot.fitted_shares(grid["popdens"], fit.mean_interval(grid), ax=figure.add_subplot(2, 2, 1))
ax.set_title("A town of median house value")
ax = plot.part_effects(points, ax=figure.add_subplot(2, 2, 2))
ax.set(title="Marginal effects", xlabel="percentage points for one unit")
plot.residuals(x["popdens"], fit.residuals(x, budget), log=True, ax=figure.add_subplot(2, 2, 3))
density = pd.cut(x["popdens"], [0, 2, np.inf], labels=["popdens up to 2", "above 2"])
centres = cb.kl_regression(x.loc[train], three.loc[train]).predict(two)
triangle = figure.add_subplot(2, 2, 4, projection="ternary")
plot.ternary(
    three,
    centres,
    groups=density,
    region=region,
    join=False,
    label="popdens 0.5 and 4",
    ax=triangle,
)
finish(figure, arguments)
