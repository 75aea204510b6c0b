"""Fuel use of cars

Is miles per gallon a curved function of horsepower? Data from *An Introduction to Statistical
Learning*.
"""

import batten as bt

auto = bt.datasets.load("Auto")

# %%
# The line leaves a bend in its residuals.
line = bt.lm("mpg ~ horsepower", auto)
line.plot_diagnostics()

# %%
# A spline and a smooth both remove it.
spline = bt.lm("mpg ~ ns(horsepower, 4)", auto)
print(bt.anova(line, spline))
bt.plot_fits(auto, line=line, spline=spline, smooth=bt.gam("mpg ~ s(horsepower)", auto))

# %%
# With weight and year in the model, draw each effect with its partial residuals.
fit = bt.gam("mpg ~ s(horsepower) + s(weight) + s(year)", auto)
print(fit.smooths())
fit.plot(residuals=True)
