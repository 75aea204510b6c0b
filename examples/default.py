"""Credit card default

A binary outcome. Data from *An Introduction to Statistical Learning*.
"""

import batten as bt

default = bt.datasets.load("Default")

# %%
# At the same balance, students default less often.
fit = bt.gam("default ~ s(balance) + student", default, family="binomial")
print(fit.summary())
bt.plot_fits(default, by="student", fit=fit)

# %%
# Stratified folds keep the rare defaults spread evenly.
flow = bt.Workflow(bt.glm, "default ~ balance + student", family="binomial")
print(flow.cross_validate(default, folds=bt.kfold(5, strata="default"), metric="auc"))
