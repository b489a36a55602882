"""The examples of plots.md, as released."""

import matplotlib.pyplot as plt

import exactbayes as eb

y = eb.datasets.newcomb()
prior = eb.NormalGamma(mean=20, kappa=1, shape=2, rate=100)
exact = prior.update(y)

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
eb.plot_posterior(exact, "sigma", prior=prior, draws=exact.draw(random_seed=1), ax=left)
eb.plot_density(exact, y, label="Normal", ax=right)
eb.plot_density(eb.StudentT(df=4, base=prior).update(y), label="Student-t", ax=right)
figure.savefig("newcomb.png")
