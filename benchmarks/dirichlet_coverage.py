"""Print the table of coverage in small samples that docs/dirichlet.md shows."""

import numpy as np

import codanb as cb

N_RUNS = 2000
# Rows, parts, predictors, precision, and the counts in a row or None for shares.
SETTINGS = [(10, 8, 1, 40, None), (10, 8, 1, 40, 1000), (20, 4, 4, 3, None), (200, 4, 1, 40, None)]


def table_row(n, n_parts, p, precision, total):
    rng, corrected, plain, fitted = np.random.default_rng(0), [], [], []
    coef = np.vstack([np.linspace(-1, 0.5, n_parts - 1), np.full((p, n_parts - 1), 0.3)])
    truth = np.append(coef.T, np.log(precision))
    for _ in range(N_RUNS):
        x = rng.normal(size=(n, p))
        y = cb.closure(rng.gamma(precision * cb.alr_inv(coef[0] + x @ coef[1:])))
        if total is None:
            fit = cb.dirichlet_regression(x, y)
        else:
            fit = cb.dirichlet_multinomial_regression(x, rng.multinomial(total, y))
        estimate, stderr, _, lower, upper = fit.summary().to_numpy().T
        corrected.append((lower < truth) & (truth < upper))
        plain.append(np.abs(estimate - truth) < 1.96 * stderr)
        fitted.append(fit.predict_precision())
    ours, theirs = 100 * np.mean(corrected, axis=0), 100 * np.mean(plain, axis=0)
    cells = [f"{total:,} counts" if total else "Shares", n, n_parts, 1 + p, precision]
    cells.append(f"{np.median(fitted):.3g}")
    cells += [f"{ours[own].mean():.1f} ({theirs[own].mean():.1f})" for own in (slice(-1), -1)]
    return "| " + " | ".join(map(str, cells)) + " |"


if __name__ == "__main__":
    print("| Rows of | n | D | p | Precision | Median fitted | Mean's terms | Log precision |")
    print("|---" * 8 + "|")
    for setting in SETTINGS:
        print(table_row(*setting), flush=True)
