# Samples an exported program with cmdstanr, and writes posterior.csv.
# Usage: Rscript sample.R PROGRAM.stan DATA.json [INITS.json METRIC.json]
files <- commandArgs(trailingOnly = TRUE)
stopifnot(length(files) %in% c(2, 4))

model <- cmdstanr::cmdstan_model(files[1], stanc_options = list("O1"))
tuned <- length(files) == 4
fit <- model$sample(
  data = files[2],
  init = if (tuned) rep(files[3], 4),
  metric = "dense_e",
  metric_file = if (tuned) rep(files[4], 4),
  iter_warmup = if (tuned) 300 else 1000,
  chains = 4,
  parallel_chains = parallel::detectCores(),
  seed = 1
)

posterior <- fit$summary(NULL, "mean", "sd", "rhat", "ess_bulk")
print(posterior, n = 30)
write.csv(posterior, "posterior.csv", row.names = FALSE)
