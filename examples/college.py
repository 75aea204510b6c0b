"""College fees

Choose predictors of out-of-state tuition, then let them bend. Data from *An Introduction to
Statistical Learning*.
"""

import batten as bt

training, test = bt.split(bt.datasets.load("College"), 0.5)

# %%
# Forward selection, on the training half alone.
subsets = bt.regsubsets("Outstate ~ .", training, method="forward")
print(subsets.formula(6))
subsets.plot()

# %%
# A GAM on six such predictors finds a clear bend in spending per student.
fit = bt.gam(
    "Outstate ~ Private + s(Room.Board) + s(PhD) + s(perc.alumni) + s(Expend) + s(Grad.Rate)",
    training,
)
print(fit.smooths())
fit.plot()

# %%
# Compare it on the test half with the linear model and the lasso.
linear, lasso = bt.lm(subsets.formula(6), training), bt.glmnet("Outstate ~ .", training)
print([round(bt.rmse(model, test)) for model in (fit, linear, lasso)])
lasso.plot_path()
