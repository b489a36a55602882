"""A fit as one netCDF file.

Format 1: the root's attributes ``format``, ``format_version`` and ``sha256``; a group ``fit`` that
holds everything, with the prior, names and index as JSON bytes in ``description``; and a copy of
``posterior`` for other tools. Clusters are stored by the names of their family's hyperparameters.
"""

import hashlib
import json
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from .._data import Table
from .._types import Floats
from .draws import Draws
from .encoding import decode, decode_index, encode, encode_index
from .priors import MixturePrior
from .rounding import transformed

FORMAT = "exactbayes.MixtureFit"
FORMAT_VERSION = 1

type Parts = tuple[MixturePrior, Table, Floats, str | None, Draws]


def write_fit(path: str | PathLike[str], parts: Parts, posterior: xr.Dataset) -> None:
    prior, table, rows, transform, draws = parts
    description = {
        "prior": encode(prior),
        "transform": transform,
        "columns": encode(table.columns),
        "index": encode_index(table.index),
        "keep_every": draws.keep_every,
    }
    arrays = {
        "description": np.frombuffer(json.dumps(description).encode(), dtype=np.uint8),
        "y": table.values,
        "facts": rows[:, table.width :],
        "n_clusters": draws.n_clusters,
        "sizes": draws.sizes,
        "labels": draws.labels,
        "held_out": draws.held_out,
        **{f"law_{name}": values for name, values in draws.of_law.items()},
        **{f"cluster_{name}": values for name, values in draws.clusters._fields().items()},
    }
    arrays = {name: np.asarray(array) for name, array in arrays.items() if np.size(array)}
    variables = {
        name: ([f"{name}_{axis}" for axis in range(array.ndim)], array)
        for name, array in arrays.items()
    }
    attributes = {"format": FORMAT, "format_version": FORMAT_VERSION, "sha256": _digest(arrays)}
    groups = {
        "/": xr.Dataset(attrs=attributes),
        "fit": xr.Dataset(variables),
        "posterior": posterior,
    }
    packing = {"/fit": {name: {"zlib": True, "complevel": 1} for name in arrays}}
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(target.parent)!r} to save the fit in.")
    with TemporaryDirectory(dir=target.parent, prefix=".saving-") as folder:
        draft = Path(folder) / "fit.nc"
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf", encoding=packing)
        draft.replace(target)


def read_fit(path: str | PathLike[str]) -> Parts:
    arrays = _read_arrays(Path(path).expanduser())
    description = json.loads(arrays["description"].tobytes())
    prior, transform = decode(description["prior"]), description["transform"]
    table = Table(arrays["y"], decode(description["columns"]), decode_index(description["index"]))
    facts = arrays.get("facts", np.empty((len(table), 0)))
    base = prior.base._replace(columns=table.columns)
    draws = Draws(
        base=base,
        law=prior._law,
        n_clusters=arrays["n_clusters"],
        of_law=_with_prefix(arrays, "law_"),
        clusters=base._replace(**_with_prefix(arrays, "cluster_")),
        sizes=arrays["sizes"],
        keep_every=description["keep_every"],
        labels=arrays["labels"],
        held_out=arrays["held_out"],
    )
    return prior, table, np.hstack([transformed(table, transform).values, facts]), transform, draws


def _read_arrays(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        try:
            with xr.open_datatree(
                file, engine="h5netcdf", decode_cf=False, phony_dims="sort"
            ) as tree:
                attributes = dict(tree.attrs)
                stored = tree["fit"].data_vars if "fit" in tree.children else {}
                arrays = {str(name): variable.values for name, variable in stored.items()}
        except Exception as error:  # HDF5 reports damage in many ways
            raise ValueError(f"{path} is damaged, or is not a netCDF file: {error}") from error
    if attributes.get("format") != FORMAT:
        raise ValueError(f"{path} is not a file that MixtureFit.save wrote.")
    if (version := attributes.get("format_version", 0)) > FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer release; this one reads up to "
            f"{FORMAT_VERSION}. Upgrade exactbayes."
        )
    if attributes.get("sha256") != _digest(arrays):
        raise ValueError(f"{path} is damaged: its contents differ from what was saved.")
    return arrays


def _digest(arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()


def _with_prefix(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}
