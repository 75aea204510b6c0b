"""Model basics

Predictions and residuals on four small simulated tables from R's modelr. Run it from the top of
the repository.
"""

import batten as bt

sim1, sim2, sim3, sim4 = (bt.read(f"tests/reference/data/sim{i}.csv") for i in range(1, 5))

# %%
# ## One line, three losses
squared = bt.lm("y ~ x", sim1)
absolute = bt.nls("y ~ a + b * x", sim1, start={"a": (-20, 40), "b": (-5, 5)}, loss="absolute")
print(absolute.coef)
bt.plot_fits(sim1, interval=None, squared=squared, absolute=absolute, huber=bt.rlm("y ~ x", sim1))

# %%
# ## A factor
# The prediction for each level is its mean.
means = bt.lm("y ~ x", sim2)
print(bt.predictions(bt.data_grid(sim2, "x"), means=means))
bt.plot_fits(sim2, means=means)

# %%
# ## A number and a factor
# Only the interaction lets the slopes differ, and its residuals are smaller.
models = {"sum": bt.lm("y ~ x1 + x2", sim3), "product": bt.lm("y ~ x1 * x2", sim3)}
bt.plot_fits(sim3, by="x2", **models)
bt.plot_residuals(sim3, **models)

# %%
# ## Two numbers
models = {"sum": bt.lm("y ~ x1 + x2", sim4), "product": bt.lm("y ~ x1 * x2", sim4)}
grid = bt.data_grid(sim4, x1=bt.seq_range(sim4["x1"], 3), x2=bt.seq_range(sim4["x2"], 3))
print(bt.predictions(grid, wide=True, **models))
models["product"].plot()
