# Records what R answers for a model, as checks that check.py replays through batten's public API.
# R is a black box here: fits use tight convergence so that the answers belong to the method,
# not to R's stopping rule. STRICT=0 uses R's defaults, which must pass the same tolerances.
suppressMessages({library(splines); library(jsonlite); library(mgcv)})
invisible(Sys.setlocale("LC_COLLATE", "C"))
STRICT <- Sys.getenv("STRICT", "1") == "1"
OUT <- Sys.getenv("OUT", "cases")
cases <- list()

load_data <- function(name) read.csv(file.path("data", paste0(name, ".csv")), stringsAsFactors = TRUE)
check <- function(get, want, tol) list(get = get, want = I(unname(as.numeric(want))), tol = I(signif(unname(as.numeric(tol)), 3)))
relative <- function(get, want, r) check(get, want, r * abs(want) + 1e-12)
p_values <- function(get, p, r, floor) check(get, p, r * p + floor)
sampled_rows <- function(d, formula) {
  used <- intersect(all.vars(as.formula(formula)), names(d))
  ok <- which(complete.cases(d[used]))
  ok[unique(round(seq(1, length(ok), length.out = 20)))]
}
# `call` is R source with FORMULA, d and .weights in scope. R looks for weights among the columns
# of d first, so the name must be one that no data set has.
run <- function(call, formula, d, weights = NULL, env = new.env(parent = globalenv())) {
  env$d <- d
  env$.weights <- if (!is.null(weights)) d[[weights]]
  suppressWarnings(suppressMessages(eval(parse(text = sub("FORMULA", formula, call, fixed = TRUE)), env)))
}
r_family <- function(args) {
  name <- if (is.null(args$family)) "gaussian" else args$family
  name <- switch(name, gamma = "Gamma", inverse_gaussian = "inverse.gaussian", negative_binomial = "nb",
                 tweedie = "tw", beta = "betar", student_t = "scat", name)
  sprintf("%s(%s)", name, if (is.null(args$link)) "" else sprintf("link = '%s'", args$link))
}
option <- function(args, name, default) if (is.null(args[[name]])) default else args[[name]]

fitters <- list(
  lm = function(f, d, a) run("lm(FORMULA, d, weights = .weights)", f, d, a$weights),
  glm = function(f, d, a) run(sprintf("glm(FORMULA, %s, d, weights = .weights, epsilon = %g, maxit = 200)",
                                      r_family(a), if (STRICT) 1e-14 else 1e-11), f, d, a$weights),
  gam = function(f, d, a, extra = "") {
    method <- option(a, "method", "REML")
    control <- if (STRICT) "list(epsilon = 1e-10, newton = list(conv.tol = 1e-9))" else "list()"
    knots <- paste(deparse(a$knots), collapse = "")
    run(sprintf("mgcv::gam(FORMULA, %s, d, weights = .weights, method = '%s', gamma = %g, select = %s, knots = %s, control = %s%s)",
                r_family(a), if (method == "GCV") "GCV.Cp" else method, option(a, "gamma", 1),
                option(a, "select", FALSE), knots, control, extra), f, d, a$weights)
  },
  backfit = function(f, d, a) {
    env <- new.env(parent = asNamespace("gam"))
    control <- if (STRICT) "epsilon = 1e-10, bf.epsilon = 1e-10, maxit = 200, bf.maxit = 500" else ""
    run(sprintf("gam::gam(FORMULA, %s, d, control = gam::gam.control(%s))", r_family(a), control), f, d, env = env)
  })

recorders <- list(
  lm = function(f, d, a, new, ...) {
    m <- fitters$lm(f, d, a); s <- summary(m); se <- sqrt(diag(vcov(m)))
    p <- suppressWarnings(predict(m, new, interval = "confidence", se.fit = TRUE))
    pv <- se; pv[!is.na(se)] <- s$coefficients[, 4]
    out <- list(check("tidy.estimate", coef(m), 1e-5 * se), relative("tidy.std_error", se, 1e-6),
      p_values("tidy.p_value", pv, 1e-3, 1e-12), check("link.fit", p$fit[, 1], 1e-5 * p$se.fit),
      relative("link.se", p$se.fit, 1e-6), check("link.lower", p$fit[, 2], 1e-4 * p$se.fit),
      check("glance.nobs", nobs(m), 0), check("glance.df_residual", m$df.residual, 1e-6),
      relative("glance.sigma", s$sigma, 1e-7), check("glance.r_squared", s$r.squared, 1e-7),
      check("glance.adj_r_squared", s$adj.r.squared, 1e-7), check("glance.aic", AIC(m), 1e-3), check("glance.bic", BIC(m), 1e-3))
    if (is.null(a$weights))
      out <- c(out, list(check("prediction.upper", suppressWarnings(predict(m, new, interval = "prediction"))[, 3], 1e-4 * s$sigma)))
    out
  },
  glm = function(f, d, a, new, ...) {
    m <- fitters$glm(f, d, a); s <- summary(m)$coefficients; p <- suppressWarnings(predict(m, new, se.fit = TRUE))
    r <- suppressWarnings(predict(m, new, type = "response", se.fit = TRUE))
    out <- list(check("tidy.estimate", s[, 1], 1e-3 * s[, 2]), relative("tidy.std_error", s[, 2], 1e-3),
      p_values("tidy.p_value", s[, 4], 2e-2, 1e-9), check("link.fit", p$fit, 1e-3 * p$se.fit), relative("link.se", p$se.fit, 1e-3),
      check("predict", r$fit, 1e-3 * r$se.fit + 1e-12), relative("glance.deviance", m$deviance, 1e-7),
      relative("glance.null_deviance", m$null.deviance, 1e-7), check("glance.df_residual", m$df.residual, 1e-6))
    if (m$family$family %in% c("binomial", "poisson")) out <- c(out, list(check("glance.aic", AIC(m), 1e-2)))
    out
  },
  # close = TRUE: R's answer rests on an arbitrary choice (a random knot sample, a parameterisation).
  gam = function(f, d, a, new, close = FALSE) {
    m <- fitters$gam(f, d, a); s <- summary(m); p <- predict(m, new, se.fit = TRUE)
    if (Sys.getenv("RESTARTS") == "1" && length(m$sp)) report_local_optimum(m, f, d, a)
    if (close) return(list(check("link.fit", p$fit, 0.5 * p$se.fit), relative("link.se", p$se.fit, 0.25),
                           relative("glance.edf", sum(m$edf), 0.1), relative("glance.deviance", m$deviance, 0.02)))
    t <- s$p.table; r <- predict(m, new, type = "response", se.fit = TRUE)
    out <- list(check("link.fit", p$fit, 0.03 * p$se.fit), relative("link.se", p$se.fit, 0.02),
      check("predict", r$fit, 0.04 * r$se.fit + 1e-12),
      check("tidy.estimate", t[, 1], 0.03 * t[, 2]), relative("tidy.std_error", t[, 2], 0.02),
      check("smooths.edf", s$edf, 0.03 + 0.005 * s$edf), relative("glance.scale", m$sig2, 0.01))
    if (!identical(a$family, "beta")) out <- c(out, list(relative("glance.deviance", m$deviance, if (is.null(m$family$getTheta)) 1e-3 else 1e-2)))
    plain <- !vapply(m$smooth, function(x) x$null.space.dim == 0, TRUE)
    if (all(plain)) out <- c(out, list(check("smooths.ref_df", s$s.table[, 2], 0.05 + 0.01 * s$s.table[, 2]),
                                       p_values("smooths.p_value", s$s.table[, 4], 0.15, 2e-3)))
    if (m$family$family %in% c("gaussian", "binomial", "poisson"))
      out <- c(out, list(check("glance.deviance_explained", s$dev.expl, 1e-3), check("glance.adj_r_squared", s$r.sq, 1e-3)))
    if (identical(a$method, "GCV")) out <- c(out, list(check("glance.score", m$gcv.ubre, 2e-5 * abs(m$gcv.ubre) + 1e-5)))
    if (!is.null(m$family$getTheta)) out <- c(out, list(relative("glance.theta", m$family$getTheta(TRUE)[1], 0.02)))
    out
  },
  backfit = function(f, d, a, new, close = FALSE) {
    m <- fitters$backfit(f, d, a); rows <- rownames(new); se <- suppressWarnings(predict(m, se.fit = TRUE))$se.fit
    se <- setNames(as.numeric(se), names(m$fitted.values))[rows]
    np <- summary(m)$anova; np <- np[!is.na(np[, 1]), , drop = FALSE]
    if (close) return(list(check("link.fit", m$additive.predictors[rows], 0.5 * se), relative("glance.deviance", m$deviance, 0.01),
                           check("glance.df_residual", m$df.residual, 1)))
    list(check("link.fit", m$additive.predictors[rows], 0.05 * se), relative("glance.deviance", m$deviance, 2e-4),
         check("glance.df_residual", m$df.residual, 0.02), check("smooths.statistic", np[, 2], 0.02 * np[, 2] + 0.02))
  },
  smooth_spline = function(f, d, a, new, ...) {
    v <- all.vars(as.formula(f)); d <- d[complete.cases(d[v]), ]
    r <- a[setdiff(names(a), c("weights", "lam", "all_knots"))]
    r$lambda <- a$lam; r$all.knots <- a$all_knots; r$w <- if (!is.null(a$weights)) d[[a$weights]]
    if (STRICT) r$control.spar <- list(tol = 1e-9, eps = 1e-12)
    m <- suppressWarnings(do.call(smooth.spline, c(list(d[[v[2]]], d[[v[1]]]), r)))
    list(check("predict", predict(m, new[[v[2]]])$y, 2e-3 * sd(d[[v[1]]])), relative("glance.edf", m$df, 3e-3),
         relative("glance.lam", m$lambda, 0.02), relative("glance.score", m$cv.crit, 5e-4))
  },
  loess = function(f, d, a, new, close = FALSE) {
    robust <- identical(a$family, "symmetric")
    m <- run(sprintf("loess(FORMULA, d, weights = .weights, span = %g, degree = %d, family = '%s', surface = '%s', statistics = '%s')",
      option(a, "span", 0.75), option(a, "degree", 2), option(a, "family", "gaussian"), option(a, "surface", "interpolate"),
      if (robust) "approximate" else "exact"), f, d, a$weights)
    p <- suppressWarnings(predict(m, new, se = TRUE))
    if (close) return(list(check("predict", p$fit, 1.5 * p$se.fit), relative("glance.sigma", m$s, 0.02)))
    if (robust) return(list(check("predict", p$fit, 1e-2 * p$se.fit)))
    list(check("predict", p$fit, 1e-3 * p$se.fit), relative("link.se", p$se.fit, 5e-3),
         relative("glance.edf", m$trace.hat, 1e-3), relative("glance.sigma", m$s, 1e-3))
  },
  gamboost = function(f, d, a, new, ...) {
    family <- switch(option(a, "family", "gaussian"), gaussian = "Gaussian()", poisson = "Poisson()", binomial = "Binomial(type = 'glm')")
    m <- run(sprintf("gamboost(FORMULA, d, family = %s, control = boost_control(mstop = %d, nu = %g))", family,
                     option(a, "mstop", 100), option(a, "nu", 0.1)), f, d, env = new.env(parent = asNamespace("mboost")))
    spread <- sd(fitted(m))
    list(check("link_only", suppressWarnings(predict(m, new)), 2e-3 * spread))
  },
  rlm = function(f, d, a, new, ...) {
    m <- run(sprintf("MASS::rlm(FORMULA, d, psi = MASS::psi.%s, acc = 1e-10, maxit = 500)", option(a, "psi", "huber")), f, d)
    s <- summary(m)$coefficients
    list(check("tidy.estimate", s[, 1], 5e-3 * s[, 2]), relative("tidy.std_error", s[, 2], 0.01), relative("glance.sigma", m$s, 1e-3))
  },
  quantreg = function(f, d, a, new, ...) {
    m <- run(sprintf("quantreg::rq(FORMULA, %g, d)", option(a, "tau", 0.5)), f, d)
    list(check("predict", predict(m, new), 1e-3 * sd(m$y)))
  },
  glmnet = function(f, d, a, new, ...) {
    mf <- model.frame(as.formula(f), d); x <- model.matrix(attr(mf, "terms"), mf)[, -1]
    m <- suppressWarnings(glmnet::glmnet(x, model.response(mf), option(a, "family", "gaussian"), alpha = option(a, "alpha", 1),
                                         lambda = a$lam, thresh = 1e-16, maxit = 1e7))
    eta <- predict(m, x)[, 1]
    list(check("link_only", eta[rownames(new)], 2e-3 * sd(eta)))
  },
  nls = function(f, d, a, new, ...) {
    s <- summary(nls(as.formula(f), d, start = a$start, control = list(tol = 1e-7, maxiter = 500)))$coefficients
    list(check("tidy.estimate", s[, 1], 1e-3 * s[, 2]), relative("tidy.std_error", s[, 2], 1e-3))
  })

report_local_optimum <- function(m, f, d, a) {
  for (shift in c(-6, -3, 3, 6)) {
    sp <- paste(deparse(unname(pmin(m$sp, 1e4) * exp(shift))), collapse = "")
    other <- try(fitters$gam(f, d, a, sprintf(", in.out = list(sp = %s, scale = %g)", sp, m$sig2)), TRUE)
    gain <- if (inherits(other, "try-error")) 0 else m$gcv.ubre - other$gcv.ubre
    if (gain > (if (identical(a$method, "GCV")) 1e-5 * abs(m$gcv.ubre) else 5e-3))
      return(message("local optimum in R: ", f, " ", option(a, "method", "REML"), " by ", signif(gain, 3)))
  }
}

# mgcv's families for changing spread and for levels. Only predictions are compared, to 0.1 standard errors.
beyond <- function(id, formulas, r_formulas, family, r_family) {
  d <- load_data("categories"); rows <- round(seq(1, nrow(d), length.out = 20))
  m <- eval(parse(text = sprintf("mgcv::gam(%s, %s, d, method = 'REML')", r_formulas, r_family)))
  link <- predict(m, d[rows, ], se.fit = TRUE); p <- predict(m, d[rows, ], type = "response", se.fit = TRUE)
  first <- function(x) as.matrix(x)[, 1]; by_row <- function(x) as.vector(t(x))
  checks <- if (family == "gaussian_ls")
    list(check("predict", first(p$fit), 0.1 * first(p$se.fit)), relative("link.se", first(link$se.fit), 0.02),
         check("spread.fit", 1 / p$fit[, 2], 0.1 * link$se.fit[, 2] / p$fit[, 2]))
  else list(check("link.fit", by_row(link$fit), 0.1 * by_row(link$se.fit)), relative("link.se", by_row(link$se.fit), 0.02),
            check("predict", by_row(p$fit), 0.1 * by_row(p$se.fit)))
  keep(id, kind = "model", verb = "gam", formula = formulas, data = "categories", args = list(family = family),
       rows = I(rows - 1), checks = c(checks, list(relative("glance.edf", sum(m$edf), 0.01))))
}

# scam and qgam use other methods, so these only ask that the curves agree to within their own error.
kindred <- function(id, formula, r_call, family = "gaussian") {
  d <- load_data("categories"); rows <- round(seq(1, nrow(d), length.out = 20))
  invisible(capture.output(m <- eval(parse(text = r_call)))); p <- predict(m, d[rows, ], se.fit = TRUE)
  keep(id, kind = "model", verb = "gam", formula = formula, data = "categories", args = list(family = family),
       rows = I(rows - 1), checks = list(check("link.fit", p$fit, 2 * p$se.fit)))
}

keep <- function(id, ...) cases[[length(cases) + 1]] <<- Filter(Negate(is.null), list(id = id, ...))
as_object <- function(a) if (length(a)) a else setNames(list(), character())

# One model. `new` gives rows to predict; left out, 20 rows of the data are used.
model <- function(id, verb, formula, data, ..., new = NULL, close = FALSE) {
  d <- load_data(data); a <- list(...); rows <- if (is.null(new)) sampled_rows(d, formula)
  checks <- recorders[[verb]](formula, d, a, if (is.null(new)) d[rows, ] else as.data.frame(new), close = close)
  keep(id, kind = "model", verb = verb, formula = formula, data = data, args = as_object(a),
       rows = if (is.null(new)) I(rows - 1), new = if (!is.null(new)) lapply(new, I), checks = checks)
}

# What follows a fit: residuals, influence and, for a gam of one-dimensional smooths, effects and concurvity.
examined <- function(id, verb, formula, data, ...) {
  d <- load_data(data); a <- list(...); rows <- sampled_rows(d, formula); m <- fitters[[verb]](formula, d, a)
  r <- if (verb == "gam") 5e-3 else 1e-5
  near <- function(get, want) check(get, want, r * sd(want))
  kinds <- c("response", "pearson", "deviance", if (verb != "lm") "working")
  checks <- lapply(kinds, function(kind) near(paste0("residuals.", kind), residuals(m, kind)[rows]))
  hat <- if (verb == "gam") m$hat else hatvalues(m)
  checks <- c(checks, list(relative("augment.hat", hat[rows], 4 * r)))
  if (verb != "gam") checks <- c(checks, list(relative("augment.cooksd", cooks.distance(m)[rows], 1e-3)))
  if (verb == "lm") checks <- c(checks, list(near("diagnostics.standardised", rstandard(m)[rows])))
  if (verb == "gam") {
    grid <- as.data.frame(lapply(d[all.vars(m$pred.formula)], function(x) seq(min(x), max(x), length.out = 7)))
    p <- predict(m, grid, type = "terms", se.fit = TRUE); shares <- concurvity(m)[, -1]
    checks <- c(checks, list(check("effects.fit", p$fit, 0.03 * p$se.fit), relative("effects.se", p$se.fit, 0.02),
      check("concurvity.observed", shares["observed", ], 2e-3), check("concurvity.worst", shares["worst", ], 2e-3)))
  }
  keep(id, kind = "model", verb = verb, formula = formula, data = data, args = as_object(a), rows = I(rows - 1), checks = checks)
}

# MASS::polr, whose errors allow for the cut points. It has no intercept, so only slopes are compared.
proportional_odds <- function(id, formula, data) {
  m <- MASS::polr(as.formula(formula), load_data(data), Hess = TRUE, control = list(reltol = 1e-14))
  se <- sqrt(diag(vcov(m)))[seq_along(coef(m))]
  keep(id, kind = "model", verb = "glm", formula = formula, data = data, args = list(family = "ordinal"), rows = I(0),
       checks = list(check("slopes.estimate", coef(m), 1e-3 * se), relative("slopes.std_error", se, 1e-3)))
}

# The tests of smooths that have no unpenalised part.
tested <- function(id, formula, data) {
  m <- fitters$gam(formula, load_data(data), list()); s <- summary(m)
  keep(id, kind = "model", verb = "gam", formula = formula, data = data, args = as_object(list()), rows = I(0),
       checks = list(check("smooths.edf", s$edf, 0.03 + 0.005 * s$edf), p_values("smooths.p_value", s$s.table[, 4], 0.15, 1e-4),
                     check("tidy.estimate", s$p.table[, 1], 0.03 * s$p.table[, 2])))
}

# Nested models compared: F where the scale is estimated, chi-squared where it is known.
comparison <- function(id, verb, formulas, data, ...) {
  d <- load_data(data); a <- list(...); fits <- lapply(formulas, fitters[[verb]], d, a)
  known <- option(a, "family", "gaussian") %in% c("binomial", "poisson")
  t <- do.call(anova, c(fits, list(test = if (known) "Chisq" else "F")))
  r <- if (verb %in% c("lm", "glm")) 1e-5 else 0.02
  checks <- list(check("anova.df_residual", t[, 1], 5 * r), relative("anova.deviance", t[, 2], r / 20),
                 p_values("anova.p_value", t[, ncol(t)], 10 * r, r / 100))
  if (!known) checks <- c(checks, list(relative("anova.statistic", t[, "F"], r)))
  keep(id, kind = "anova", verb = verb, formulas = I(formulas), data = data, args = as_object(a), checks = checks)
}

subsets <- function(id, formula, data, method) {
  s <- summary(leaps::regsubsets(as.formula(formula), load_data(data), method = method, nvmax = 30))
  keep(id, kind = "subsets", formula = formula, data = data, args = list(method = method), checks = list(
    check("table.r_squared", s$rsq, 1e-7), check("table.adj_r_squared", s$adjr2, 1e-7),
    check("table.bic", s$bic, 1e-3), check("table.cp", s$cp, 1e-3)))
}

# Ten folds, row i (from 0) in fold i mod 10; every basis is built from the training rows alone.
tuning <- function(id, verb, formula, data, name, values, ...) {
  d <- load_data(data); a <- list(...); fold <- (seq_len(nrow(d)) - 1) %% 10; slot <- sprintf("{%s}", name)
  y <- d[[trimws(sub("~.*", "", formula))]]
  rmse <- sapply(values, function(v) sapply(0:9, function(k) {
    b <- a; if (!grepl(slot, formula, fixed = TRUE)) b[[name]] <- v
    m <- fitters[[verb]](gsub(slot, v, formula, fixed = TRUE), d[fold != k, ], b)
    sqrt(mean((y[fold == k] - suppressWarnings(predict(m, d[fold == k, ])))^2))
  }))
  r <- if (verb == "lm") 1e-6 else 5e-3
  keep(id, kind = "tune", verb = verb, formula = formula, data = data, args = as_object(a), grid = setNames(list(I(values)), name),
       checks = list(relative("table.mean", colMeans(rmse), r), relative("table.std_err", apply(rmse, 2, sd) / sqrt(10), 10 * r)))
}

write_cases <- function(group) {
  lines <- vapply(cases, function(x) as.character(toJSON(x, auto_unbox = TRUE, digits = I(12), na = "null")), "")
  writeLines(lines, file.path(OUT, paste0(group, ".jsonl")))
  message(group, ": ", length(cases), " cases")
  cases <<- list()
}
