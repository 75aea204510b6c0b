# Writes the mixed group, and its data. make_cases.R runs it, or: Rscript make_mixed_cases.R
if (!exists("model")) source("record.R")
for (name in c("sleepstudy", "Dyestuff2", "Penicillin", "Pastes", "cbpp"))
  write.csv(getExportedValue("lme4", name), file.path("data", paste0(name, ".csv")), row.names = FALSE)

# glmer moves the fixed effects with the determinant too, so it agrees only closely.
mixed <- function(id, formula, data, ...) {
  d <- load_data(data); a <- list(...); rows <- sampled_rows(d, formula); exact <- is.null(a$family)
  call <- if (exact) sprintf("lme4::lmer(FORMULA, d, REML = %s, weights = .weights, control = lme4::lmerControl('bobyqa', optCtrl = list(rhoend = 1e-10)))", is.null(a$method))
          else sprintf("lme4::glmer(FORMULA, d, %s)", r_family(a))
  m <- run(call, formula, d, a$weights); se <- sqrt(diag(as.matrix(vcov(m))))
  v <- as.data.frame(lme4::VarCorr(m)); sds <- v$sdcor[is.na(v$var2)]
  r <- if (exact) 1e-4 else 0.03
  checks <- list(check("tidy.estimate", lme4::fixef(m), (if (exact) r else 0.3) * se), relative("tidy.std_error", se, r),
    check("variances.sd", sds, r * max(sds)), check("link_only", predict(m)[rows], r * max(sds) * (if (exact) 1 else 4)),
    check("glance.score", -logLik(m), if (exact) 1e-5 else 0.1))
  if (any(!is.na(v$var2))) checks <- c(checks, list(check("correlations", sort(v$sdcor[!is.na(v$var2)]), 10 * r)))
  keep(id, kind = "model", verb = "gam", formula = formula, data = data, args = as_object(a), rows = I(rows - 1), checks = checks)
}
for (ml in c(FALSE, TRUE)) {
  both <- function(id, ...) if (ml) mixed(paste0(id, "-ml"), ..., method = "ML") else mixed(id, ...)
  both("intercept", "Reaction ~ Days + (1 | Subject)", "sleepstudy")
  both("slope", "Reaction ~ Days + (1 + Days | Subject)", "sleepstudy")
  both("uncorrelated", "Reaction ~ Days + (Days || Subject)", "sleepstudy")
  both("quadratic", "Reaction ~ poly(Days, 2) + (poly(Days, 2) | Subject)", "sleepstudy")
  both("zero-variance", "Yield ~ 1 + (1 | Batch)", "Dyestuff2")
  both("crossed", "diameter ~ 1 + (1 | plate) + (1 | sample)", "Penicillin")
  both("nested", "strength ~ 1 + (1 | batch/cask)", "Pastes")
  both("singular", "y_mixed ~ ns(x0, 4) + x3 + (x3 | id)", "simulated")
  both("weighted", "y_mixed ~ ns(x0, 4) + (x1 | id) + (1 | g)", "simulated", weights = "w")
  both("factor-slopes", "y_mixed ~ g + (0 + g | id)", "simulated")
}
mixed("herds", "cbind(incidence, size - incidence) ~ factor(period) + (1 | herd)", "cbpp", family = "binomial", method = "ML")
mixed("counts", "count ~ ns(x2, 6) + offset(log(exposure)) + (1 | id)", "simulated", family = "poisson", method = "ML")
write_cases("mixed")
