"""asv benchmarks of the import, and of first calls with and without Numba's cache."""

import os
import subprocess
import sys
import tempfile

DATA = """
import time
import numpy as np
import codanb as cb

rng = np.random.default_rng(0)
x, y, counts = rng.random((200, 2)), rng.random((200, 5)), rng.poisson(rng.gamma(2, size=200))
"""
CALLS = {
    "closure": "cb.closure(y)",
    "clr": "cb.clr(y)",
    "ilr_inv": "cb.ilr_inv(y)",
    "alpha_transform": "cb.alpha_transform(y, 0.5)",
    "kl_divergence": "cb.kl_divergence(y, y)",
    "frechet_mean": "cb.frechet_mean(y, 0.5)",
    "impute_below_limit": "cb.impute_below_limit(y * (y > 0.05), 0.05)",
    "pca": "cb.pca(y, 2)",
    "epca": "cb.epca(y, 2)",
    "glm": "cb.glm(y, counts, family='negbin')",
    "glm, binomial": "cb.glm(y, counts > 1, family='binomial')",
    "alpha_knn": "cb.alpha_knn(x, y, x)",
    "alpha_knn, 20 predictors": "cb.alpha_knn(w := rng.random((200, 20)), y, w)",
    "alpha_kernel": "cb.alpha_kernel(x, y, x, h=1)",
    "tune_alpha_knn": "cb.tune_alpha_knn(x, y)",
    "tune_alpha_kernel": "cb.tune_alpha_kernel(x, y)",
    "kl_regression": "cb.kl_regression(x, y)",
    "logratio_regression": "cb.logratio_regression(x, y)",
    "dirichlet_regression": "cb.dirichlet_regression(x, y)",
    "dirichlet_multinomial_regression": "cb.dirichlet_multinomial_regression(x, np.ceil(50 * y))",
    "prediction_region": "cb.prediction_region(y, y[::-1]).bounds(y)",
    "lasso": "cb.lasso(y, counts, family='poisson')",
    "tune_glm": "cb.tune_glm(y, counts, family='negbin')",
    "the demo": "import codanb.demo; codanb.demo.main([])",
    "precompile": "cb.precompile()",
}


def first_call_seconds(name, **variables):
    """The process's CPU time, since the compiler has one thread and other jobs then count less."""
    script = (
        f"{DATA}\nstart = time.process_time()\n{CALLS[name]}\nprint(time.process_time() - start)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], env=os.environ | variables)
    return float(printed.split()[-1])


class FirstCall:
    params = list(CALLS)
    param_names = ["function"]
    unit = "seconds"
    timeout = 300

    def track_cold(self, name):
        with tempfile.TemporaryDirectory() as empty:
            return first_call_seconds(name, NUMBA_CACHE_DIR=empty)

    def track_cached(self, name):
        first_call_seconds(name)
        return first_call_seconds(name)


def timeraw_import():
    return "import codanb"


if __name__ == "__main__":
    print("| First call | Cold | In a later process |\n|---|---:|---:|")
    for name in sys.argv[1:] or CALLS:
        cold, cached = FirstCall().track_cold(name), FirstCall().track_cached(name)
        print(f"| {name} | {cold:.1f} s | {cached:.2f} s |", flush=True)
