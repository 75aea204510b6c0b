"""Counts of bicycle riders

Hourly hires in Washington. Data from *An Introduction to Statistical Learning*.
"""

import batten as bt

bikes = bt.datasets.load("Bikeshare").astype({"hr": int})

# %%
# The hour is cyclic, with its own curve for working days. The check finds that the counts vary
# far more than a Poisson model allows, and that one hour's residual is like the next one's.
formula = """bikers ~ factor(workingday) + s(temp) + s(day)
    + s(hr, bs = "cc", period = 24, by = factor(workingday))"""
print(bt.gam(formula, bikes, family="poisson").check())

# %%
# The negative binomial family estimates the extra variation.
fit = bt.gam(formula, bikes, family="nb")
print(fit.glance()[["theta", "deviance_explained"]])
fit.plot()
