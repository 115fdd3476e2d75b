"""Pebbles in glacial till against their count: α-kNN with zeros, and its ICE plot."""

import pandas as pd
from common import finish, read_arguments
from matplotlib import pyplot

import codanb as cb
from codanb import plot
from codanb.datasets import make_segmented

PARTS = ["redsandstone", "graysandstone", "crystalline", "misc"]
arguments = read_arguments(__doc__, csv=f"columns {', '.join(PARTS)} and Count")
if arguments.csv:
    till = pd.read_csv(arguments.csv)
else:
    x, y = make_segmented(92, 4, zeros=True)
    till = pd.DataFrame(y, columns=PARTS).assign(Count=500 + 150 * x[:, 0])

best = cb.tune_alpha_knn(till[["Count"]], till[PARTS])
print(best)

figure, (left, right) = pyplot.subplots(1, 2, figsize=(13, 4.5), layout="constrained")
plot.tuning(best, ax=left)
plot.ice(cb.ice(best.predict, till[["Count"]], "Count"), ax=right)
finish(figure, arguments)
