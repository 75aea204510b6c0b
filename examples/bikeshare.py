"""Counts of bicycle riders

Hourly hires in Washington. Data from *An Introduction to Statistical Learning*.
"""

import batten as bt

bikes = bt.datasets.load("Bikeshare").astype({"hr": int})

# %%
# The hour is cyclic, with its own curve for working days. The check finds that the counts vary
# far more than a Poisson model allows.
formula = """bikers ~ factor(workingday) + s(hr, bs = "cc", k = 20, by = factor(workingday))
    + s(temp) + s(day)"""
day = {"hr": [0, 24]}
print(bt.gam(formula, bikes, family="poisson", knots=day).check())

# %%
# The negative binomial family estimates the extra variation.
fit = bt.gam(formula, bikes, family="nb", knots=day)
print(fit.glance()[["theta", "deviance_explained"]])
fit.plot()
