"""Ozone, by boosting

Daily ozone in Los Angeles in 1976 (Breiman and Friedman 1985), with many missing readings. Run it
from the top of the repository.
"""

import batten as bt

ozone = bt.read("tests/reference/data/Ozone.csv").dropna(subset="Ozone")
training, test = bt.split(ozone, 2 / 3)

# %%
# Impute with trees, then select terms by a floating backward search.
flow = bt.Workflow(bt.gamboost, "Ozone ~ .").imputed("tree")
boosted = flow.selected("sfbs", folds=10).fit(training)
print(boosted.importance)
boosted.plot()

# %%
# The fitted workflow imputes the test rows as it did the training rows.
linear = bt.Workflow(bt.lm, "Ozone ~ .").imputed("tree").fit(training)
print(f"RMSE: boosted {bt.rmse(boosted, test):.2f}, linear {bt.rmse(linear, test):.2f}")

# %%
# One path in each fold scores every number of steps.
flow.tune(training, {"mstop": range(10, 500, 10)}).plot()
