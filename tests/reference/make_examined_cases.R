# Writes the examined group. make_cases.R runs it, or: Rscript make_examined_cases.R
if (!exists("model")) source("record.R")

examined("lm-weighted", "lm", "y ~ ns(x2, 5) + x1 + g", "simulated", weights = "w")
examined("glm-probit", "glm", "binary ~ x1 + poly(x2, 3)", "simulated", family = "binomial", link = "probit")
examined("glm-gamma", "glm", "positive ~ x1 + ns(x2, 4)", "simulated", family = "gamma", link = "log", weights = "w")
examined("gam-auto", "gam", "mpg ~ s(horsepower) + s(weight) + s(acceleration)", "Auto")
examined("gam-poisson", "gam", "count ~ s(x0) + s(x1) + s(x2)", "simulated", family = "poisson")
examined("gam-logistic", "gam", "I(mpg > 25) ~ s(acceleration) + s(year)", "Auto", family = "binomial")
proportional_odds("polr", "factor(grade) ~ x0 + ns(x2, 3) + g", "categories")
tested("no-line", "y ~ x0 + s(x0, m = c(2, 0)) + x3 + s(x3, m = c(2, 0)) + s(x2)", "simulated")
tested("overlapping", "mpg ~ s(horsepower) + s(weight) + s(horsepower, weight)", "Auto")
write_cases("examined")
