"""From data and overrides to the fields of a default prior."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from .._core.categories import find_categories
from .._core.data import Table, column_labels, read_table, with_values
from .._core.labels import Categories, are_numbers
from .._core.summaries.moments import column_means
from .._core.summaries.outliers import warn_of_fill_values
from .._core.summaries.rounding import rounding_steps
from .._core.types import Data
from .._core.warnings import DataWarning, warn
from ..families.beta_binomial import BetaBinomial
from ..families.conjugate import Conjugate
from ..families.contract import choosing_row_data, family_of, family_type
from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from ..families.dirichlet_categorical import DirichletCategorical
from ..families.gamma_poisson import GammaPoisson
from ..families.general_location import GeneralLocation
from ..families.independent.prior import Independent, key_of
from ..families.linear_regression import LinearRegression
from ..families.normal_gamma import NormalGamma
from ..families.normal_inverse_wishart import NormalInverseWishart
from ..families.normal_mean import NormalMean
from .cells.coding import Coding
from .cells.intervals import first_values
from .cells.layout import MOST_JOINT_COLUMNS, LatentLayout
from .cells.recognition import Recognised
from .gaps import filled_from_neighbours
from .rounding import read_resolution
from .transforms import read_transform

_FEW_VALUES = 10
_NORMAL_BASES = NormalGamma, DiagonalNormalGamma, NormalInverseWishart, Independent
_MOST_JOINT = {NormalInverseWishart: np.inf, DiagonalNormalGamma: 0, NormalGamma: 0}
#: Overrides that describe the table's own columns.
_BY_COLUMN = {"mean", "scale", "rate", "df", "noise_sd", "columns"}
#: The families that come with row data. They are imported so that they are registered.
_WITH_ROW_DATA = BetaBinomial, GammaPoisson, LinearRegression, NormalMean


def defaults_for(y: Data, overrides: dict[str, Any]) -> dict[str, Any]:
    """A prior's fields: the overrides that are its own, and a base that takes the others."""
    fields = dict(overrides)
    row_data = {name: fields.pop(name) for name in sorted(choosing_row_data().keys() & fields)}
    transform, bounds = fields.pop("transform", None), fields.pop("bounds", None)
    missing, kinds, censored = (fields.pop(name, None) for name in ("missing", "kinds", "censored"))
    if not row_data and _may_be_recognised(fields):
        asked = {"transform": transform, "bounds": bounds}
        asked |= {name: fields.pop(name) for name in fields.keys() & {"resolution"}}
        return _recognised_defaults(
            Recognised.of(y, kinds, missing, censored, asked), fields, asked
        )
    if kinds is not None:
        raise ValueError(
            "kinds is for the default base, which is learnt. It cannot go with row data, with "
            "learn_base=False, or with a base, mean, scale, rate or df of your own."
        )
    if not row_data and (categories := _categories_for(y, fields.get("base"))):
        table = read_table(y, categories=categories, missing=missing)
        return _table_defaults(table, fields, transform, bounds)
    base = fields.get("base") or _family_for(read_table(y, missing=missing), row_data, fields)
    if base is Independent:
        base = _family_for(read_table(y, missing=missing), row_data, fields)
    kind = base if isinstance(base, type) else type(base)
    if not (issubclass(kind, Conjugate) and family_type(kind).mixture_base):
        return fields  # the prior says what is wrong with it
    family: Any = family_type(kind) if isinstance(base, type) else family_of(base)
    given = {f.name: fields.pop(f.name) for f in dataclasses.fields(kind) if f.name in fields}
    fields.setdefault("learn_base", bool(family.learnable))
    if isinstance(base, type):
        table = _read_for(kind, y, missing)
        scales = read_transform(transform, bounds, table, not family.discrete)
        links = [scales.link(column) for column in range(table.width)]
        pairs = zip(links, table.values.T, strict=True)
        table = with_values(table, np.transpose([at.forward(at.off_bounds(x)) for at, x in pairs]))
        table = _without_empty_rows(table) if not row_data else table
        if family.learnable and not family.chosen_by:
            table = with_values(table, filled_from_neighbours(table.values))
        base = family.default_base(kind, table, row_data, fields["learn_base"], given)
    elif given:
        base = dataclasses.replace(base, **given)
    base = family_of(base).adapted(row_data).prior
    data = family_of(base).read(y, missing=missing, **row_data)
    warn_of_fill_values(data.table)
    # A standard error is far larger than any rounding of its estimate.
    if family.takes_rounding and "se" not in data.row_data:
        fields.setdefault("resolution", rounding_steps(data.y))
    measured = data.width - len(data.categories)
    fields.setdefault("join_fragments", fields["learn_base"] and measured > 1)
    return fields | {"base": base}


def _may_be_recognised(fields: dict[str, Any]) -> bool:
    """Not if the user has said anything of the base that takes the columns as they are."""
    base = fields.get("base")
    is_open = base is None or any(base is each for each in _NORMAL_BASES)
    return is_open and fields.get("learn_base", True) is True and not fields.keys() & _BY_COLUMN


def _recognised_defaults(
    found: Recognised, fields: dict[str, Any], scales: dict[str, Any]
) -> dict[str, Any]:
    """The latent columns get the base that measurements would."""
    table, kind = found.table, fields.pop("base", None)
    _require_something_known(table)
    column_means(table, "Pass a prior with a base of your own.")
    numbers = ~np.isin(np.arange(table.width), list(table.categories))
    steps = None
    if "resolution" in scales:
        ones = np.ones(table.width)
        like = DiagonalNormalGamma(mean=ones, kappa=1, shape=1, rate=1, columns=table.columns)
        steps = read_resolution(scales["resolution"], like)
        steps = 0 * ones if steps is None else steps
    transform = read_transform(scales["transform"], scales["bounds"], table, numbers)
    most_joint = _MOST_JOINT.get(kind, MOST_JOINT_COLUMNS)
    layout = LatentLayout.of(found, transform, steps, most_joint)
    coding, names = Coding.of(layout.kinds, layout.steps, transform), layout.names
    blocks: dict[Hashable, Conjugate] = {key_of([names[at]]): x for at, x in layout.priors.items()}
    if not layout.numbers:
        base: Any = Independent(blocks=blocks) if len(names) > 1 else layout.priors[0]
        return {"learn_base": False} | fields | {"base": base, "kinds": layout.kinds}

    values = first_values(coding.intervals(table.values, found.censoring))[:, layout.numbers]
    own = tuple(names[: layout.numbers.stop])
    is_named = bool(blocks) or table.columns is not None or own != tuple(range(len(own)))
    columns = own[layout.numbers.start :] if is_named else None
    normal = Table(filled_from_neighbours(values), columns, table.index)
    if kind is None or kind is Independent:
        kind = NormalInverseWishart if layout.numbers.start else _family_for(normal, {}, {})
    _require_one_column(kind, normal)
    given = {f.name: fields.pop(f.name) for f in dataclasses.fields(kind) if f.name in fields}
    base = family_type(kind).default_base(kind, normal, {}, True, given)
    if layout.numbers.start:
        base = GeneralLocation.around(base, layout.numbers.start, own)
    if blocks:
        base = Independent(blocks={own: base} | blocks, columns=tuple(names))
    usual = {"learn_base": True, "resolution": layout.steps, "join_fragments": table.width > 1}
    return usual | fields | {"base": base, "kinds": layout.kinds}


def _without_empty_rows(table: Table) -> Table:
    kept = ~np.isnan(table.values).all(axis=1)
    return dataclasses.replace(table, values=table.values[kept], index=table.index[kept])


def _table_defaults(
    table: Table, fields: dict[str, Any], transform: Any, bounds: Any
) -> dict[str, Any]:
    """The numbers get the defaults that they would get alone."""
    _require_something_known(table)
    measured = ~np.isin(np.arange(table.width), list(table.categories))
    names = column_labels(table.columns, table.width)
    transform, bounds = read_transform(transform, bounds, table, measured).arguments(names)
    if not measured.any():
        return {"learn_base": False} | fields | {"base": _table_base(table, None)}
    scales = {"transform": transform, "bounds": bounds, "missing": "impute"}
    alone, steps = defaults_for(_numbers_of(table), fields | scales), np.zeros(table.width)
    if "resolution" not in fields:
        steps[measured] = alone.get("resolution", 0)
        alone["resolution"] = steps
    return alone | {"base": _table_base(table, alone["base"])}


def warn_of_few_values(table: Table, measured: Any) -> None:
    """A label or a year, taken for a measurement, splits every group by its values."""
    for column in np.flatnonzero(measured).tolist():
        values = table.values[~np.isnan(table.values[:, column]), column]
        distinct = len(np.unique(values))
        if 0 < distinct < _FEW_VALUES and len(values) >= 3 * distinct:
            warn(
                f"There are only {distinct} different values in {table.describe(column)}, so "
                "clusters may follow them rather than real groups. Leave it out if it is a label, "
                "or give it the kind 'ordinal', 'category' or 'count', with kinds= and the default "
                "prior.",
                DataWarning,
            )


def _family_for(table: Table, row_data: dict[str, Data], fields: dict[str, Any]) -> type[Conjugate]:
    if row_data:
        return choosing_row_data()[next(iter(row_data))]
    if table.width == 1:
        return NormalMean if "noise_sd" in fields else NormalGamma
    is_wide = table.width > MOST_JOINT_COLUMNS
    return DiagonalNormalGamma if is_wide else NormalInverseWishart


def _read_for(kind: type[Conjugate], y: Data, missing: str | None) -> Table:
    table = read_table(y, missing=missing)
    _require_something_known(table)
    _require_one_column(kind, table)
    return table


def _require_one_column(kind: type[Conjugate], table: Table) -> None:
    if table.width > 1 and not family_type(kind).multivariate:
        raise ValueError(
            f"A {kind.__name__} base takes one column, and y has {table.width}. Fit one column "
            "at a time, or leave out base and the row data to take them all as measurements."
        )


def _categories_for(y: Data, base: Any) -> Categories:
    """The columns to take as categories. There are none if ``base`` says how to read them all."""
    if base is DirichletCategorical:
        return find_categories(y, every_column=True)
    is_family = isinstance(base, type) and issubclass(base, Conjugate)
    if base is not None and not (is_family and family_type(base).multivariate):
        return {}
    found: dict[int, Any] = dict(find_categories(y))
    # In rising order, numbers have a CDF.
    return found | {at: tuple(sorted(x, key=float)) for at, x in found.items() if are_numbers(x)}


def _numbers_of(table: Table) -> pd.DataFrame:
    names = pd.Index(column_labels(table.columns, table.width), tupleize_cols=False)
    kept = [column for column in range(table.width) if column not in table.categories]
    return pd.DataFrame(table.values[:, kept], table.index, names[kept])


def _table_base(table: Table, of_numbers: Conjugate | None) -> Conjugate:
    names = column_labels(table.columns, table.width)
    blocks: dict[Hashable, Conjugate] = {}
    if of_numbers is not None:
        blocks[tuple(_numbers_of(table))] = of_numbers
    for column in table.categories:
        blocks[key_of([names[column]])] = _categorical_base(table, column)
    if table.width == 1:
        return _categorical_base(table, 0)
    return Independent(blocks=blocks, columns=tuple(names))


def _categorical_base(table: Table, column: int) -> Conjugate:
    """As firm as the uniform prior, but centred on the whole table's shares."""
    labels, codes = table.categories[column], table.values[:, column]
    counts = 1 + np.bincount(codes[~np.isnan(codes)].astype(int), minlength=len(labels))
    concentration = [float(f"{each:.2g}") for each in counts / counts.mean()]
    return DirichletCategorical(concentration=concentration, categories=labels)


def _require_something_known(table: Table) -> None:
    for column in np.flatnonzero(np.isnan(table.values).all(axis=0) & (len(table) > 0)).tolist():
        raise ValueError(
            f"Every value of {table.describe(column)} is missing, so there is nothing to take a "
            "default from, or to impute from. Leave it out."
        )
