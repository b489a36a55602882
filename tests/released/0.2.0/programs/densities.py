"""The examples of densities.md, as released."""

import exactbayes as eb

faithful = eb.datasets.faithful()
eruptions = faithful["eruptions"]

kde = eb.KernelDensity(eruptions)
print(kde.pdf([2.0, 3.0, 4.5]).round(2))

for half in (0.02, 0.2, 2.0):  # noisy, about right, and precise but far too low
    region = eb.region_density(eruptions, 4.4 - half, 4.4 + half)
    print(region.count, region.density, region.standard_error, region.interval(prob=0.9))

kde.bandwidth  # 0.1397
kde.logpdf(100)  # the true log density, where pdf underflows to zero
kde.cdf(3.0), kde.ppf(0.9), kde.interval(0.5), kde.mean(), kde.std()
kde.rvs(5, random_state=1)
points, density = kde.grid(256)
points, density = kde.grid(256, limits=(3, 5))

both = eb.KernelDensity(faithful)
both.pdf({"waiting": 80, "eruptions": 4.4})  # matched by name
points, density = both.grid((60, 40))  # shapes (60, 40, 2) and (60, 40)

eb.KernelDensity(eruptions, weights=faithful["waiting"])
eb.KernelDensity(faithful, bounds={"eruptions": (0, None), "waiting": (40, 100)})
eb.KernelDensity(eb.datasets.newcomb(), adaptive=True)

knn = eb.KNNDensity(eruptions, k=20)
knn.pdf([2.0, 3.0])
knn.radius([2.0, 3.0])  # the distance to the 20th nearest row

eb.KNNDensity(faithful, standardize=True)

from functools import partial

from sklearn.mixture import GaussianMixture

models = {
    "normal": eb.NormalGamma.flat(),
    "kernel": eb.KernelDensity,
    "wide kernel": partial(eb.KernelDensity, bandwidth="scott"),
    "two normals": GaussianMixture(2),
    "DP mixture": eb.fit_mixture,
}
scores = eb.compare_densities(eruptions, models, folds=3, random_seed=1)

spike = {"smooth": eb.KernelDensity, "spike": partial(eb.KernelDensity, bandwidth=0.01)}
waiting = faithful["waiting"]  # whole minutes
assert eb.compare_densities(waiting, spike, random_seed=1).index[0] == "smooth"

from concurrent.futures import ThreadPoolExecutor

with ThreadPoolExecutor(2) as pool:
    there = eb.compare_densities(waiting, spike, random_seed=1, executor=pool)
assert there.equals(eb.compare_densities(waiting, spike, random_seed=1))
