import datetime
from dataclasses import replace
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import exactbayes as eb
from mixture_cases import FAMILIES, GALAXY_PRIOR, LAWS, case
from mixture_tiers import by_family

pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

SAVED = Path(__file__).with_name("saved")
#: What the fits gave before they were saved.
FAITHFUL_LOGPDF, COUNTS_LOGPMF = -3.42683369214, -2.22911944285


def quick(y, prior=None, **options):
    return eb.fit_mixture(y, prior, draws=25, tune=8, chains=2, random_seed=1, **options)


def reopened(fit, folder):
    fit.save(folder / "fit.nc")
    return eb.MixtureFit.load(folder / "fit.nc")


def assert_same(fit, again, x, **row_data):
    assert (again.prior, again.transform) == (fit.prior, fit.transform)
    assert again.idata.identical(fit.idata)
    assert_array_equal(again.label_draws(), fit.label_draws())
    assert_array_equal(again.loo().elpd_i, fit.loo().elpd_i)
    assert_array_equal(again.predictive(**row_data).band(x), fit.predictive(**row_data).band(x))
    pd.testing.assert_frame_equal(again.partition().table, fit.partition().table)
    pd.testing.assert_frame_equal(
        again.predict_proba(x, **row_data), fit.predict_proba(x, **row_data)
    )


@pytest.mark.parametrize(("family", "law"), by_family(zip(FAMILIES, [*LAWS, "DP"], strict=True)))
def test_every_family_and_prior_comes_back(family, law, tmp_path):
    prior, y, row_data = case(family, law)
    fit = quick(y, prior, **row_data)
    assert_same(fit, reopened(fit, tmp_path), y, **row_data)


def test_learnt_base_transform_and_awkward_names_come_back(tmp_path):
    y = eb.datasets.faithful()[:30].set_axis(["<b>$x$", ("a/é", 2)], axis=1)
    fit = quick(y, transform="log")
    assert_same(fit, reopened(fit, tmp_path), y)
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert tree["posterior"]["n_clusters"].shape == (2, 25)


def test_bounds_settings_and_the_version_are_recorded(tmp_path):
    y = eb.datasets.faithful()[:30].set_axis(["<b>$x$", ("a/é", 2)], axis=1)
    fit = quick(y, transform={"<b>$x$": "log"}, bounds={("a/é", 2): (47, 100)})
    again = reopened(fit, tmp_path)
    assert_same(fit, again, y)
    assert (again.bounds, again.settings) == ({("a/é", 2): (47, 100)}, fit.settings)
    assert (again.settings["random_seed"], again.settings["version"]) == (1, eb.__version__)
    pd.testing.assert_frame_equal(again.data, fit.data)
    with xr.open_datatree(tmp_path / "fit.nc") as tree:
        assert (tree.attrs["format_version"], tree.attrs["exactbayes_version"]) == (
            3,
            eb.__version__,
        )


def test_a_file_from_a_sampler_with_other_moves_can_be_extended(tmp_path):
    fit, path = quick([0.0, 1.0, 5.0], GALAXY_PRIOR), tmp_path / "fit.nc"
    other = {"thin": 1, "shuffles": 3}
    sampling = replace(fit._sampling, plan=other)
    eb.MixtureFit(fit.prior, fit._data, None, fit._draws, sampling).save(path)
    longer = eb.MixtureFit.load(path).extend(5)
    assert_array_equal(longer.label_draws(), fit.extend(5).label_draws())


def test_components_of_ones_own_come_back(tmp_path):
    components = stats.rv_discrete(values=([1, 4], [0.25, 0.75]))
    fit = quick(
        [0.0, 3.0], eb.MixtureOfFiniteMixtures(components=components, base=GALAXY_PRIOR.base)
    )
    assert reopened(fit, tmp_path).prior.components.pmf([1, 2, 4]).tolist() == [0.25, 0, 0.75]


@pytest.mark.parametrize(
    "index",
    [
        pd.RangeIndex(4, 10, 2, name="row"),
        pd.Index([2**62, 0, 0]),
        pd.Index([0.1, np.nan, 1 / 3]),
        pd.Index(["é", None, "a/b"]),
        pd.Index([1, "a", (2, datetime.date(2020, 1, 2))], tupleize_cols=False),
        pd.Index([1, None, 3], dtype="Int64"),
        pd.date_range("2020-03-28", periods=3, tz="Europe/Paris"),
        pd.DatetimeIndex(["2020-01-01 00:00:00.000000001", None, "1999-01-01"]),
        pd.period_range("2020-01", periods=3, freq="M"),
        pd.to_timedelta([1, 2, 3], unit="h"),
        pd.interval_range(0, 3),
        pd.CategoricalIndex(list("bab"), categories=list("cba"), ordered=True),
        pd.MultiIndex.from_arrays([list("aab"), [1, 2, 1]], names=["site", "visit"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_any_index_comes_back(index, tmp_path):
    fit = quick(pd.Series([0.0, 1.0, 2.0], index), GALAXY_PRIOR)
    again = reopened(fit, tmp_path)
    returned, given = again.partition().labels.index.to_series(), index.to_series()
    pd.testing.assert_series_equal(returned, given, check_index_type=True, check_freq=False)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    path, fit = tmp_path / "fit.nc", quick([0.0, 1.0], GALAXY_PRIOR)
    fit.save(path)
    before = path.read_bytes()

    def fill_the_disk(self, target, **options):
        Path(target).write_bytes(b"half")
        raise OSError("No space left on device")

    monkeypatch.setattr(xr.DataTree, "to_netcdf", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        fit.save(path)
    assert path.read_bytes() == before
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("mode", [0o600, 0o400, 0o664])
def test_saving_over_a_file_keeps_its_mode(mode, tmp_path):
    path = tmp_path / "fit.nc"
    path.touch()
    path.chmod(mode)
    quick([0.0, 1.0], GALAXY_PRIOR).save(path)
    assert path.stat().st_mode & 0o777 == mode
    assert eb.MixtureFit.load(path).prior == GALAXY_PRIOR


def test_damaged_newer_and_foreign_files_are_refused(tmp_path):
    path, fit = tmp_path / "fit.nc", quick([0.0, 1.0], GALAXY_PRIOR)

    def refused(message):
        with pytest.raises(ValueError, match=message):
            eb.MixtureFit.load(path)
        fit.save(path)

    path.write_text("a,b\n1,2\n")
    refused("not a netCDF file")
    path.write_bytes(path.read_bytes()[:-999])
    refused("damaged")
    with h5py.File(path, "r+") as file:
        file["fit/y"][0] = 5
    refused("damaged: its contents differ")
    with h5py.File(path, "r+") as file:
        file.attrs["format_version"] = 4
    refused("format version 4, from a newer release")
    fit.idata.to_netcdf(path, engine="h5netcdf")
    refused("not a file that MixtureFit.save wrote")
    with pytest.raises(FileNotFoundError):
        eb.MixtureFit.load(tmp_path / "absent.nc")


def test_format_1_still_opens():
    """The files are never written again: every release must read them."""
    fit, y = eb.MixtureFit.load(SAVED / "format-1-faithful.nc"), eb.datasets.faithful()[:40]
    assert (type(fit.prior), fit.transform, fit.prior.learn_base) == (eb.DPMixture, "log", True)
    assert_array_equal(fit.idata["observed_data"]["y"], y)
    assert fit.partition().labels.eq(0).equals(y["eruptions"] > 3)
    assert_allclose(fit.predictive().logpdf([4.0, 80.0]), FAITHFUL_LOGPDF, rtol=1e-9)

    fit = eb.MixtureFit.load(SAVED / "format-1-counts.nc")
    assert fit.prior == case("BetaBinomial", "finite")[0]
    assert fit.idata["constant_data"]["trials"].values.tolist() == [4, 9, 10, 12, 9, 7]
    assert_allclose(fit.predictive(trials=9).logpmf(4), COUNTS_LOGPMF, rtol=1e-9)
    assert fit.n_components().mean() >= fit.n_clusters().mean()


def test_a_subclass_and_a_newer_scipy_distribution_are_saved_by_their_values(tmp_path):
    class Mine(eb.MixtureOfFiniteMixtures):
        pass

    components = stats.make_distribution(stats.zipf)(a=4.0)
    fit = quick([0.0, 3.0], Mine(components=components, base=GALAXY_PRIOR.base))
    again = reopened(fit, tmp_path)
    assert type(again.prior) is eb.MixtureOfFiniteMixtures
    assert_allclose(again.prior.components.pmf([1, 5]), stats.zipf(4).pmf([1, 5]))
    assert_allclose(again.predictive().pdf(1), fit.predictive().pdf(1))
