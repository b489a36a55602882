"""Whatever ``save`` accepts must load whole."""

import datetime
import enum
import json
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import pytest
from dateutil import tz
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal, assert_index_equal, assert_series_equal

import exactbayes as eb
from exactbayes._core.categories import find_categories
from exactbayes._core.data import read_table
from exactbayes._core.observations import Observations
from exactbayes.mixture.storage import encoding

pa = pytest.importorskip("pyarrow")
pytestmark = pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning")

#: Written in format 2 from ``old_tables``, and never written again.
SAVED = Path(__file__).with_name("saved_tables")
#: pandas 2.2 cannot use the time zones of dateutil 4.
HAS_DATEUTIL_ZONES = not pd.__version__.startswith("2.")
PARIS = "dateutil/Europe/Paris" if HAS_DATEUTIL_ZONES else "Europe/Paris"
X = [0.3, 1.9, np.nan, 4.2, 2.6, 5.1]


def arrow(values, kind):
    return pd.arrays.ArrowExtensionArray(pa.array(values, kind))


def old_tables():
    """Each table, and the arguments of its fit."""
    days = pd.date_range("2020-03-27", periods=6, tz=PARIS, name="day", unit="ns")
    days = pd.DatetimeIndex(days, freq=None)
    twice = [0, 1, 0, 2, 1, 2]
    prices = [Decimal(x) if x else None for x in ("1.10", "2.35", "0.07", "", "19.99", "4.00")]
    bands = pd.cut([5, 30, np.nan, 70, 31, 8], [0, 18, 65, 99, 120])
    months = pd.period_range("2020-01", periods=3, freq="M")[twice]
    waits = pd.to_timedelta(twice, unit="h").as_unit("ns")
    cut = {"x": X, "band": bands, "month": pd.Categorical(months), "wait": pd.Categorical(waits)}
    in_arrow = {
        "price": arrow(prices, pa.decimal128(5, 2)),
        "kind": arrow(["a", "b", None, "a", "b", "a"], pa.dictionary(pa.int8(), pa.string())),
        "note": arrow(list("uvuvuv"), pa.string()),
    }
    plain = {"span": pd.interval_range(0, 3)[twice], "month": months, "wait": waits}
    return {
        "cut": (pd.DataFrame(cut), {"groups": pd.cut(twice, [-1, 0, 2])}),
        "cut-alone": (pd.DataFrame({"band": bands}), {}),
        "paris": (pd.DataFrame({"x": X, "on": pd.Categorical(days[twice])}, days), {}),
        "arrow": (pd.DataFrame(in_arrow, pd.Index(in_arrow["price"])), {}),
        "all-categories": (pd.DataFrame(plain), {"base": eb.DirichletCategorical}),
    }


def quick(y, base=None, **groups):
    prior = base and eb.DPMixture.for_data(y, base=base, missing="impute")
    run = {"draws": 4, "tune": 4, "chains": 1, "cores": 1, "random_seed": 1}
    return eb.fit_mixture(y, prior, missing="impute", **run, **groups)


def assert_whole(fit, y, groups=None, base=None):
    assert_frame_equal(fit.data, y, check_exact=True)
    filled = fit.impute()
    assert_series_equal(filled.dtypes, y.dtypes)
    for name in y:
        known = y[name].notna().to_numpy()
        assert filled[name].notna().all()
        assert filled[name][known].tolist() == y[name][known].tolist()
    labels = find_categories(y, every_column=base is not None)
    assert repr({at: fit._data.categories[at] for at in labels}) == repr(labels)
    if groups is not None:
        assert fit.groups.tolist() == groups.tolist()


@pytest.mark.parametrize("name", old_tables())
def test_a_file_of_format_2_opens_whole(name):
    if name == "paris" and not HAS_DATEUTIL_ZONES:
        pytest.skip("its index has a time zone from dateutil")
    y, arguments = old_tables()[name]
    assert_whole(eb.MixtureFit.load(SAVED / f"{name}.nc"), y, **arguments)


@pytest.mark.slow
@pytest.mark.parametrize("name", old_tables())
def test_a_new_file_opens_whole(name, tmp_path):
    y, arguments = old_tables()[name]
    fit = quick(y, **arguments)
    fit.save(tmp_path / "fit.nc")
    again = eb.MixtureFit.load(tmp_path / "fit.nc")
    assert_whole(again, y, **arguments)
    assert again.prior == fit.prior
    assert_frame_equal(again.impute(), fit.impute())


def cells(values, dtype, gaps=True):
    """Three cells of that dtype."""
    lists = st.lists(st.none() | values if gaps else values, min_size=3, max_size=3)
    if isinstance(dtype, pa.DataType):
        return lists.map(lambda items: pd.Series(arrow(items, dtype)))
    return lists.map(lambda items: pd.Series(items, dtype=dtype))


def categorical(column, ordered, used):
    levels = pd.Index(column.dropna().drop_duplicates(), dtype=column.dtype)
    codes = np.minimum(used, len(levels) - 1)
    return pd.Series(pd.Categorical.from_codes(codes, levels, ordered))


def bins(ends, closed):
    return pd.Series(pd.IntervalIndex.from_arrays(ends, ends + (ends[1] - ends[0]), closed))


WORDS = st.sampled_from(["a", "é/<b>", "None", "b c"])
INT64 = st.integers(-(2**63) + 1, 2**63 - 1)
# No negative zero, since pandas cannot make levels from both of Arrow's zeros.
FLOATS = st.floats(-(2.0**100), 2.0**100, width=32).map(lambda x: x + 0.0)
DECIMALS = st.decimals(-(10**25), 10**25, places=3)
ZONES = [PARIS, "Asia/Kolkata", "UTC", tz.tzutc(), tz.tzoffset("X", -5400)]
ZONES += [datetime.timezone(datetime.timedelta(hours=1), "CET")]
# Well apart, since pandas cannot tell intervals apart by a few nanoseconds.
TICK = st.integers(0, 20_000).map(lambda step: 100_003 * step)
TICKS = st.lists(TICK, min_size=3, max_size=3, unique=True).map(sorted)
UNITS = st.sampled_from(["s", "ms", "us", "ns"])
MOMENTS = st.builds(
    lambda ticks, unit, zone: pd.to_datetime(ticks, unit=unit, utc=True).tz_convert(zone),
    TICKS,
    UNITS,
    st.sampled_from([None, *ZONES]),
)
DURATIONS = st.builds(pd.to_timedelta, TICKS, UNITS)
NUMBERS = st.one_of(
    cells(INT64, "int64", gaps=False),
    cells(st.integers(0, 2**64 - 1), "UInt64"),
    cells(st.integers(1, 3), "Int8"),
    cells(st.booleans(), "boolean"),
    cells(FLOATS, "float32"),
    cells(FLOATS, "Float32"),
    cells(st.integers(0, 3), pd.SparseDtype("int64", 2), gaps=False),
    cells(INT64 | FLOATS | DECIMALS | st.just(pd.NA), object),
    cells(INT64, pa.int64()),
    cells(FLOATS, pa.float32()),
    cells(st.booleans(), pa.bool_()),
    cells(DECIMALS, pa.decimal128(30, 3)),
    cells(st.integers(0, 3), pa.dictionary(pa.int8(), pa.int64())),
)
TEXT = st.sampled_from(
    [
        object,
        "string",
        "string[python]",
        pa.string(),
        pa.large_string(),
        pa.dictionary(pa.int16(), pa.string(), True),
    ]
).flatmap(lambda dtype: cells(WORDS, dtype).filter(lambda column: column.notna().any()))
OTHERS = st.one_of(
    MOMENTS.map(pd.Series),
    DURATIONS.map(pd.Series),
    st.builds(bins, TICKS.map(pd.Index) | MOMENTS | DURATIONS, st.sampled_from(["left", "both"])),
    st.builds(
        lambda ticks, freq: pd.Series(pd.PeriodIndex.from_ordinals(np.mod(ticks, 99), freq=freq)),
        TICKS,
        st.sampled_from(["M", "Q-NOV", "W-TUE", "2h"]),
    ),
    cells(st.dates() | st.times() | st.timedeltas(), object),
    cells(st.uuids() | st.binary() | st.fractions() | st.tuples(WORDS, INT64), object),
    cells(st.dates(), pa.date32()),
    cells(st.integers(0, 10**9), pa.timestamp("ms", "Europe/Paris")),
    cells(st.integers(0, 10**9), pa.duration("us")),
)
# pandas has no sparse index.
LABELS = (NUMBERS | TEXT | OTHERS).filter(lambda x: not isinstance(x.dtype, pd.SparseDtype))
CATEGORICALS = st.builds(
    categorical,
    LABELS.filter(lambda x: x.notna().any() and "dictionary" not in str(x.dtype)),
    st.booleans(),
    st.lists(st.integers(-1, 2), min_size=3, max_size=3),
)
NAMES = st.sampled_from(["x", "$é/<b>", -1, 2**62 + 1, 0.5]) | st.tuples(WORDS, INT64) | st.dates()
FLAT = st.builds(lambda x, name: pd.Index(x, x.dtype, name=name), LABELS | CATEGORICALS, NAMES)
LEVELS = FLAT.filter(lambda x: x.dtype != object and "dictionary" not in str(x.dtype))
INDEXES = FLAT | st.lists(LEVELS, min_size=1, max_size=2).map(pd.MultiIndex.from_arrays)


def through_json(stored):
    return json.loads(json.dumps(stored))


def assert_same_cells(again, given):
    """By their text too, since pandas would let a zone, a type or a last digit pass."""
    assert again.dtype == given.dtype or "CET" in repr([given.dtype, *given])
    assert list(map(type, again)) == list(map(type, given))
    assert list(map(str, again)) == list(map(str, given))
    if given.dtype.name == "category":
        assert again.dtype.ordered == given.dtype.ordered
        assert_same_cells(again.dtype.categories, given.dtype.categories)


def tables_come_back(columns, names, index):
    y = pd.DataFrame(dict(enumerate(columns))).set_axis(index)
    y = y.set_axis(pd.Index(names[: y.shape[1]], tupleize_cols=False, name="asked"), axis=1)
    data = Observations.of(read_table(y, categories=find_categories(y), missing="impute"))
    labels = encoding.decode(through_json(encoding.encode(data.categories)))
    again = encoding.decode_index(through_json(encoding.encode_index(data.index)))
    loaded = Observations(data.y, {}, data.columns, again, categories=labels)
    table = encoding.with_source(loaded, through_json(encoding.encode_source(data))).frame()

    assert labels == data.categories
    assert_index_equal(table.columns, y.columns, exact=True)
    assert (type(table.index), table.index.names) == (type(index), index.names)
    for level in range(index.nlevels):
        assert_same_cells(table.index.get_level_values(level), index.get_level_values(level))
    for at in range(y.shape[1]):
        assert_same_cells(table.iloc[:, at], y.iloc[:, at])


TABLES = given(
    st.lists(NUMBERS | TEXT | CATEGORICALS, min_size=1, max_size=3),
    st.lists(NAMES, min_size=3, max_size=3, unique=True),
    INDEXES,
)


@TABLES
def test_any_table_comes_back(columns, names, index):
    tables_come_back(columns, names, index)


@pytest.mark.slow
@settings(max_examples=200)
@TABLES
def test_many_more_tables_come_back(columns, names, index):
    tables_come_back(columns, names, index)


@pytest.mark.parametrize(
    "label",
    [
        pd.Interval(pd.Timestamp("2020-01-01", tz=PARIS), pd.Timestamp("2020-07-01", tz=PARIS)),
        pd.Timestamp("2020-10-25 01:30", tz="UTC").tz_convert("Europe/Paris"),
        pd.Period("2020Q3", "Q-NOV"),
        pd.Timedelta(1, "ns"),
        np.timedelta64(3, "D"),
        np.datetime64("2020-01"),
        (Decimal("1.10"), Fraction(1, 3), UUID(int=5), b"\xff", 2j, frozenset([1]), pd.NA, pd.NaT),
    ],
    ids=lambda label: type(label).__name__,
)
def test_a_label_keeps_its_type(label):
    assert repr(encoding.decode(through_json(encoding.encode(label)))) == repr(label)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-03-28", periods=3, tz=PARIS),
        pd.MultiIndex.from_product([["b", "a"], [2**62 + 1, None]], names=[("a", 1), None])[:2],
    ],
)
def test_a_frequency_and_unused_levels_are_kept(index):
    again = encoding.decode_index(through_json(encoding.encode_index(index)))
    assert_index_equal(again, index, exact=True)
    for part in ("freq", "levshape"):
        assert getattr(again, part, None) == getattr(index, part, None)


@pytest.mark.parametrize(
    "names",
    [
        pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["site", "visit"]),
        pd.interval_range(0, 2),
        pd.Index([np.nan, 1.0]),
    ],
)
def test_the_columns_of_a_pivot_table_come_back(names):
    y = pd.DataFrame({"x": [0.5, np.nan], "kind": ["u", "v"]}).set_axis(names, axis=1)
    data = Observations.of(read_table(y, categories=find_categories(y), missing="impute"))
    columns = encoding.decode(through_json(encoding.encode(data.columns)))
    loaded = Observations(data.y, {}, columns, categories=data.categories)
    again = encoding.with_source(loaded, through_json(encoding.encode_source(data)))
    assert_frame_equal(again.frame(), y)


def test_a_label_that_the_prior_lacks_stays_in_the_table():
    with pytest.warns(eb.DataWarning, match="taken as missing"):
        table = read_table({"a": ["u", "new"]}, categories={0: ("u", "v")}, missing="impute")
    data = Observations.of(table)
    again = encoding.with_source(data[:], through_json(encoding.encode_source(data)))
    assert again.frame()["a"].tolist() == ["u", "new"]


class Nowhere(datetime.tzinfo):
    def utcoffset(self, moment):
        return datetime.timedelta(0)


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (pd.Index(list(enum.Enum("Colour", "red blue"))), "Colour.red: 1>, of the type Colour"),
        (pd.Index(arrow([[1], [2]], pa.list_(pa.int8()))), "dtype list<item: int8>"),
        (pd.Index([datetime.datetime(2020, 1, 1, tzinfo=Nowhere())], object), "time zone.*Nowhere"),
    ],
)
def test_what_cannot_be_saved_whole_is_refused_by_name(index, cause):
    with pytest.raises(TypeError, match=f"cannot be saved whole.*{cause}"):
        encoding.encode_index(index)


def test_an_old_dtype_that_cannot_be_made_again_does_not_lose_the_fit():
    stored = {"name": None, "labels": ["[1]"], "dtype": "list<item: int8>[pyarrow]"}
    with pytest.warns(eb.DataWarning, match="left as stored"):
        assert encoding.decode_index(stored).tolist() == ["[1]"]
