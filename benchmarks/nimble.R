# NIMBLE's dCRP sampler on a benchmark of mixture_speed.py.
# Arguments: a CSV of standardised data, the number of draws, and a CSV to write the labels to.
# Prints the CPU seconds that sampling took, after compiling and warming up.
suppressMessages(library(nimble))
arguments <- commandArgs(trailingOnly = TRUE)
y <- as.matrix(read.csv(arguments[1], header = FALSE))
n <- nrow(y)
slots <- 25
set.seed(1)

if (ncol(y) == 1) {
  code <- nimbleCode({
    z[1:n] ~ dCRP(1, size = n)
    for (k in 1:slots) {
      variance[k] ~ dinvgamma(shape = 2, scale = 0.2)
      mu[k] ~ dnorm(0, var = variance[k] / 0.1)
    }
    for (i in 1:n) y[i] ~ dnorm(mu[z[i]], var = variance[z[i]])
  })
  constants <- list()
  inits <- list(mu = rnorm(slots), variance = rep(0.2, slots))
  y <- y[, 1]
} else {
  code <- nimbleCode({
    z[1:n] ~ dCRP(1, size = n)
    for (k in 1:slots) {
      cov[1:2, 1:2, k] ~ dinvwish(S = psi[1:2, 1:2], df = 5)
      wide[1:2, 1:2, k] <- cov[1:2, 1:2, k] / 0.1
      mu[1:2, k] ~ dmnorm(centre[1:2], cov = wide[1:2, 1:2, k])
    }
    for (i in 1:n) y[i, 1:2] ~ dmnorm(mu[1:2, z[i]], cov = cov[1:2, 1:2, z[i]])
  })
  constants <- list(psi = diag(0.4, 2), centre = c(0, 0))
  inits <- list(mu = matrix(rnorm(2 * slots), 2), cov = array(diag(0.2, 2), c(2, 2, slots)))
}

model <- nimbleModel(
  code, c(constants, n = n, slots = slots), list(y = y), c(inits, list(z = sample(4, n, TRUE)))
)
mcmc <- buildMCMC(configureMCMC(model, monitors = "z"))
compiled <- compileNimble(model, mcmc)$mcmc
compiled$run(1000, progressBar = FALSE)
spent <- system.time(
  compiled$run(as.integer(arguments[2]), reset = FALSE, resetMV = TRUE, progressBar = FALSE)
)
write.table(as.matrix(compiled$mvSamples), arguments[3], row.names = FALSE, col.names = FALSE)
cat("\n", spent[["user.self"]] + spent[["sys.self"]], "\n")
