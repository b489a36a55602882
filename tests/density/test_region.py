import numpy as np
import pytest
from scipy import stats

import exactbayes as eb


def test_it_is_the_box_kernel_at_the_regions_centre():
    y = eb.datasets.faithful()
    region = eb.region_density(y, {"waiting": 70, "eruptions": 4}, [4.5, 80])
    assert region.count == (y.eruptions.between(4, 4.5) & y.waiting.between(70, 80)).sum()
    assert (region.n, region.volume) == (272, 5)
    box = eb.KernelDensity(y, [0.5, 10], kernel="box")
    assert region.density == pytest.approx(box.pdf([4.25, 75]), rel=1e-13)
    assert f"{region.count} of 272 rows" in region._repr_html_()


def test_the_uncertainty_is_binomial():
    regions = [eb.region_density([1] * k + [9] * (20 - k), 0, 4) for k in range(21)]
    assert regions[6].standard_error == pytest.approx(stats.binom(20, 0.3).std() / 80)
    assert regions[0].interval(0.9) == pytest.approx((0, (1 - 0.05 ** (1 / 20)) / 4))
    lower, upper = np.transpose([region.interval(0.9) for region in regions])
    for mass in np.linspace(0.01, 0.99, 50):
        covered = (lower <= mass / 4) & (mass / 4 <= upper)
        assert stats.binom.pmf(np.arange(21), 20, mass)[covered].sum() >= 0.9


@pytest.mark.parametrize(
    ("lower", "upper", "message"),
    [
        ([0, 1], 1, "for column 1 they are 1 and 1"),
        (0, [1, np.inf], "upper must be finite"),
        (0, 1e-200, "volume is not between"),
        ([0, 0, 0], 1, r"lower has shape \(3,\)"),
    ],
)
def test_a_region_without_a_volume_is_refused(lower, upper, message):
    with pytest.raises(ValueError, match=message):
        eb.region_density([[0, 0], [1, 1]], lower, upper)
