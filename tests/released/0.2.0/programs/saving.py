"""The examples of saving.md, as released."""

import exactbayes as eb

fit = eb.fit_mixture(eb.datasets.galaxies(), random_seed=1)
fit.save("galaxies.nc")

again = eb.MixtureFit.load("galaxies.nc")
longer = again.extend(500)
print(again.settings["draws"], longer.settings["draws"])
