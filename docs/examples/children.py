"""Children's body mass against their day's sleep, sitting, light and vigorous activity."""

import warnings

import numpy as np
import pandas as pd
from common import finish, read_arguments, show
from matplotlib import pyplot

import codanb as cb
from codanb import plot

PARTS = ["sleep", "sed", "lpa", "mvpa"]


def simulate(n=170, n_schools=7):
    rng = np.random.default_rng(0)
    day = cb.closure(rng.lognormal(np.log([550, 500, 350, 28]), [0.06, 0.15, 0.17, 0.5], (n, 4)))
    school = rng.integers(n_schools, size=n)
    z_bmi = np.log(day[:, 1] / day[:, 3]) - 2.4 + rng.normal(rng.normal(0, 0.2, n_schools)[school])
    return pd.DataFrame(1440 * day, columns=PARTS).assign(
        school=school, sex=rng.integers(2, size=n), decimal_age=rng.uniform(9, 11, n), z_bmi=z_bmi
    )


arguments = read_arguments(__doc__, csv="the children's days")
children = pd.read_csv(arguments.csv) if arguments.csv else simulate()
day, age_and_sex = children[PARTS], children[["decimal_age", "sex"]]
typical = cb.closure(cb.frechet_mean(day, 0), 1440)


def regress(**options):
    return cb.glm(day, children["z_bmi"], family="gaussian", covariates=age_and_sex, **options)


fit = regress()
show("Joint tests", fit.tests())
show("Each part against the rest", fit.part_effects())
show("The typical day, in minutes", typical.to_frame("").T, digits=0)
moves = fit.reallocations(10, at=typical)
show("Change in z_bmi on moving 10 minutes", moves.drop(columns="feasible"))

by_sex = regress(by=children["sex"])
show("Slopes by sex", by_sex.tests())

by_school = regress(clusters=children["school"])
show("Clustered by school", by_school.tests())
show("Each part against the rest, clustered by school", by_school.part_effects())
with warnings.catch_warnings(action="ignore", category=cb.InferenceWarning):  # of the NaN
    tests = regress(by=children["sex"], clusters=children["school"]).tests()
show("Slopes by sex, clustered by school", tests.loc[["parts:sex", "all"]])

left_out = {
    school: regress(frequencies=(children["school"] != school).astype(int)).part_effects()["coef"]
    for school in sorted(set(children["school"]))
}
show("Coefficients with one school left out", pd.DataFrame(left_out), digits=2)

figure = pyplot.figure(figsize=(15, 9), layout="constrained")
left, right = figure.subfigures(1, 2, width_ratios=[1, 1.7])
top, middle, bottom = left.subplots(3)
plot.biplot(cb.pca(day, 2), groups=children["school"], ax=top)
plot.part_effects(by_sex.part_effects(), ax=middle).set_title("By sex")
both = pd.concat({"independent": fit.part_effects(), "by school": by_school.part_effects()})
plot.part_effects(both, ax=bottom).set_title("Children as independent, or clustered")
plot.reallocations(by_school.reallocations(np.arange(16), at=typical), figure=right)
right.suptitle("Change in z_bmi on moving minutes, clustered by school")
finish(figure, arguments)
