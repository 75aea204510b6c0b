"""Watching backfitting converge

Backfitting fits one term at a time to what the others leave. With linear terms alone, it ends at
least squares.
"""

import numpy as np
import pandas as pd

import batten as bt

random = np.random.default_rng(1)

# %%
# Two correlated predictors, and a poor start.
x1, other, noise = random.normal(size=(3, 100))
data = pd.DataFrame({"x1": x1, "x2": x1 + other, "y": 1 + 5 * x1 + 3 * other + noise})
fit = bt.backfit("y ~ x1 + x2", data, start={"x1": 10, "x2": -5})
print(fit.history.head(6))
print(fit.coef - bt.lm("y ~ x1 + x2", data).coef)
fit.plot_history()

# %%
# A hundred independent predictors need few sweeps too.
wide = pd.DataFrame(random.normal(size=(1000, 100))).add_prefix("x")
wide["y"] = wide.sum(axis=1) + random.normal(size=1000)
print(bt.backfit("y ~ .", wide).history.iloc[:8, :3])
