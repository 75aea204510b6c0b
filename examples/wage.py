"""Wages by age

The methods of chapter 7 of *An Introduction to Statistical Learning* (James, Witten, Hastie and
Tibshirani), on the pay of 3,000 men.
"""

import batten as bt

wage = bt.datasets.load("Wage")

# %%
# ## Polynomials
# Compare five nested degrees. The F tests support a cubic, and barely a quartic.
print(bt.anova(*(bt.lm(f"wage ~ poly(age, {degree})", wage) for degree in range(1, 6))))

# %%
# Cross-validation asks the same question without a test.
tuning = bt.Workflow(bt.lm, "wage ~ poly(age, {degree})").tune(wage, {"degree": range(1, 11)})
print(tuning.best(), tuning.best("one_se"))
tuning.plot()

# %%
# The same basis serves a logistic model of the chance of earning over 250.
high = bt.glm("I(wage > 250) ~ poly(age, 4)", wage, family="binomial")
bt.plot_fits(wage, quartic=high)

# %%
# ## Steps
# Choose the number of bins, and draw the steps beside the quartic.
steps = bt.Workflow(bt.lm, "wage ~ cut(age, {bins})").tune(wage, {"bins": range(2, 13)}).fit()
print(steps.formula)
bt.plot_fits(wage, steps=steps, quartic=bt.lm("wage ~ poly(age, 4)", wage))

# %%
# ## Regression splines
# A natural spline is straight beyond its last knots, so its band is narrower at the ends.
cubic = bt.lm("wage ~ bs(age, knots = c(25, 40, 60))", wage)
bt.plot_fits(wage, cubic=cubic, natural=bt.lm("wage ~ ns(age, df = 4)", wage))
bt.ns(wage["age"], df=4).plot()

# %%
# ## Smoothing splines and loess
# Leave-one-out picks far fewer than 16 degrees of freedom.
chosen = bt.smooth_spline("wage ~ age", wage, cv=True)
print(chosen.glance()[["edf", "score"]])
rough = bt.smooth_spline("wage ~ age", wage, df=16)
local = bt.loess("wage ~ age", wage, span=0.5)
bt.plot_fits(wage, interval=None, chosen=chosen, df16=rough, loess=local)

# %%
# ## Additive models
# Year matters, but a straight line in year is enough.
years = ["", "year +", "s(year, 4) +"]
models = [bt.gam(f"wage ~ {year} s(age, 5) + education", wage) for year in years]
print(bt.anova(*models))
models[-1].plot()

# %%
# Local regression can smooth two variables together.
bt.gam("wage ~ lo(year, age, span = 0.5) + education", wage).plot()

# %%
# Nobody in the lowest education group earns over 250. The fit says so, and stays finite.
bt.gam("I(wage > 250) ~ year + s(age) + education", wage, family="binomial").plot()

# %%
# Marital status and the kind of job add to the model.
bt.gam("wage ~ s(age) + education + maritl + jobclass", wage).plot()
