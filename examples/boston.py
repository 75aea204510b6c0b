"""Air pollution by distance

Nitrogen oxides in Boston's tracts, by their distance from the centres of employment. Data from
*An Introduction to Statistical Learning*.
"""

import batten as bt

boston = bt.datasets.load("Boston")

# %%
# The training error of a polynomial always falls with its degree. The held-out error does not.
polynomials = bt.Workflow(bt.lm, "nox ~ poly(dis, {degree})").tune(boston, {"degree": range(1, 11)})
polynomials.plot()

# %%
# Splines stay steady as they grow.
splines = bt.Workflow(bt.lm, "nox ~ bs(dis, df = {df})").tune(boston, {"df": range(3, 17)})
print(polynomials.best("one_se"), splines.best("one_se"))
splines.plot()
bt.plot_fits(boston, polynomial=polynomials.fit(), spline=splines.fit())
