# Times R's fits of one model: Rscript peers.R DATA.csv GROUPS TIMEOUT CALL...
# GROUPS are the columns to read as factors, joined by commas. Prints a line for each call: its seconds, then
# for a Stan fit its smallest bulk effective sample size. TIMEOUT is the seconds that a Stan fit may take.
arguments <- commandArgs(trailingOnly = TRUE)
calls <- arguments[-(1:3)]
d <- read.csv(arguments[1], stringsAsFactors = TRUE)
for (name in strsplit(arguments[2], ",")[[1]]) d[[name]] <- factor(d[[name]])
is_stan <- startsWith(calls[1], "stan_")
for (package in if (is_stan) "rstanarm" else c("lme4", "glmmTMB", "mgcv", "survival")) {
  suppressMessages(library(package, character.only = TRUE))
}

time_call <- function(call) {
  start <- Sys.time()
  fit <- suppressMessages(suppressWarnings(eval(str2lang(call))))
  list(seconds = as.numeric(Sys.time() - start, units = "secs"), fit = fit)
}

time_stan_call <- function(call) {
  # A short run loads the model's code.
  time_call(sub("chains = .*", "chains = 1, iter = 4, refresh = 0)", call))
  # The signal ends this process group, which holds the chains.
  timer <- system(sprintf("(sleep %s; kill -ALRM 0) >/dev/null 2>&1 & echo $!", arguments[3]), intern = TRUE)
  result <- time_call(call)
  tools::pskill(as.integer(timer))
  cat(result$seconds, min(apply(as.array(result$fit), 3, rstan::ess_bulk)), "\n")
}

for (call in calls) {
  if (is_stan) {
    time_stan_call(call)
  } else {
    # The first call also loads code, so a quick fit is repeated.
    first <- time_call(call)$seconds
    cat(if (first > 3) first else median(replicate(3, time_call(call)$seconds)), "\n")
  }
}
