"""`backfit`, beyond R's recorded answers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import batten as bt


def test_linear_terms_converge_to_least_squares(wage):
    model = bt.backfit("wage ~ age + year + logwage", wage, start={"age": 5.0})
    history = model.history
    assert history["age"][0] == pytest.approx(5.0) and len(history) > 4
    assert (np.diff(history["deviance"]) <= 1e-6).all()
    assert_allclose(
        history.iloc[-1, 3:], bt.lm("wage ~ age + year + logwage", wage).coef, rtol=1e-5
    )
    assert len(model.plot_history().axes) == 2


def test_backfit_is_made_of_the_two_smoothers(small):
    one = bt.backfit("y ~ s(x, 5)", small).interval()
    assert_allclose(one, bt.smooth_spline("y ~ x", small, df=6).interval(), atol=1e-6)
    text = str(bt.gam("y ~ s(x, df = 5) + lo(z) + g", small).summary())
    assert "Anova for parametric effects" in text and "Anova for nonparametric effects" in text


def test_backfit_tables_are_rs(wage):
    model = bt.backfit("I(wage > 250) ~ year + s(age, df = 5) + jobclass", wage, family="binomial")
    assert_allclose(bt.anova(model)["statistic"], [0.531, 4.226, 22.894], rtol=5e-3)


@pytest.mark.parametrize(
    ("response", "family"),
    [
        ("positive", "Gamma(link = 'log')"),
        ("positive", "gamma"),
        ("count", "quasipoisson"),
        ("mpg", "inverse_gaussian"),
    ],
)
def test_local_scoring_improves_on_the_linear_fit(response, family, simulated):
    data = simulated.assign(mpg=simulated["positive"] + 5)
    curved, straight = (
        verb(f"{response} ~ {terms}", data, family=family)
        for verb, terms in ((bt.backfit, "s(x2, 4) + x1"), (bt.glm, "x2 + x1"))
    )
    assert (
        curved.statistics["converged"]
        and curved.statistics["deviance"] < straight.statistics["deviance"]
    )
    assert isinstance(curved.interval(data[:2]), pd.DataFrame)


@pytest.mark.parametrize("terms", ["x + z", "s(x, 4) + z", "s(abs(x), 4) + lo(z)"])
def test_backfit_refuses_separated_outcomes_but_not_a_steep_curve(terms):
    random = np.random.default_rng(0)
    data = pd.DataFrame({"x": random.random(300), "z": random.random(300)})
    with pytest.raises(bt.BattenError, match="Separation.*gam"):
        bt.backfit(f"y ~ {terms}", data.assign(y=data["x"] > 0.5), family="binomial")
    data["y"] = 12 * (data["x"] - 0.5) > random.logistic(size=300)
    model = bt.backfit(f"y ~ {terms}", data, family="binomial")
    assert np.corrcoef(model.predict(scale="link"), data["x"])[0, 1] > 0.9
