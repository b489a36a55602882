"""What a saved fit holds, in format 3, and how older ones are read.

See docs/maintainers/formats.md.
"""

import hashlib
import json
import shutil
from dataclasses import replace
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import xarray as xr

from exactbayes import __version__

from ..._core.observations import Observations
from ..._core.types import Floats
from ...families.contract import family_of
from ..cells.rows import FittedRows
from ..diagnostics import SeparateModes
from ..draws import Draws
from ..driver import Checkpoint, Sampling
from ..prior import MixturePrior, base_family, coding_of, reader_of
from ..transforms import Transform, read_transform
from .encoding import (
    decode,
    decode_index,
    encode,
    encode_index,
    encode_source,
    upgraded,
    with_source,
)

type FitParts = tuple[MixturePrior, FittedRows, Transform, Draws, Sampling]
#: What a subclass of the fit adds to the description, and to the arrays.
type Extras = tuple[dict[str, Any], NamedArrays]
_FORMAT = "exactbayes.MixtureFit"
_FORMAT_VERSION = 3

#: Each array with the names of its axes.
type NamedArrays = dict[str, tuple[tuple[str, ...], Any]]


def write_fit(
    path: str | PathLike[str], parts: FitParts, posterior: xr.Dataset, extras: Extras
) -> None:
    prior, fitted, transform, draws, sampling = parts
    data = fitted.as_given
    # Whatever varies along the draws has them last, so that like numbers stand together.
    clusters = {
        f"block_{number}_{name}": np.moveaxis(array, 0, -1)
        for number, (_, block) in enumerate(family_of(draws.clusters).parts)
        for name, array in block.arrays().items()
    }
    symmetric = [name for name, array in clusters.items() if _is_symmetric(array)]
    clusters |= {name: clusters[name][*np.tril_indices(len(clusters[name]))] for name in symmetric}
    description = {
        "prior": encode(prior),
        "columns": encode(data.columns),
        "index": encode_index(data.index),
        "indexed": data.indexed,
        "source": encode_source(data),
        "row_data": list(data.row_data),
        "keep_every": draws.keep_every,
        "symmetric": symmetric,
        "settings": sampling.settings,
    }
    by_row, by_draw = ("fitted_row", "chain", "kept_draw"), ("chain", "draw")
    variables: NamedArrays = {
        "y": (("row", "column"), data.y),
        "bounds": (("end", "column"), np.array([transform.lower, transform.upper])),
        "insets": (("end", "column"), transform.insets),
        "n_clusters": (by_draw, draws.n_clusters),
        "sizes": (("cluster",), draws.sizes),
        "labels": (by_row, np.moveaxis(draws.labels, -1, 0)),
        "held_out": (by_row, np.moveaxis(draws.held_out, -1, 0)),
        **{f"law_{name}": (by_draw, values) for name, values in draws.of_law.items()},
    }
    if data.censoring is not None:
        variables["censoring"] = ("row", "column", "end"), data.censoring
    if fitted.copy_of is not None:
        variables["copy_of"] = ("row",), fitted.copy_of
    for name, array in data.row_data.items():
        variables[f"row_data_{name}"] = ("row", *_own_axes(f"row_data_{name}", array)), array
    for name, array in clusters.items():
        variables[name] = (*_own_axes(name, array), "cluster"), array
    description, variables = description | extras[0], variables | extras[1]
    if sampling.states is not None:
        known = coding_of(prior, fitted, transform).intervals(fitted.y, fitted.censoring)
        exact = known.point[:, : family_of(draws.base).width]
        description["checkpoint"], last = _stored_checkpoint(sampling, exact)
        variables |= last
    write(Path(path).expanduser().resolve(), description, variables, posterior)


def read_fit(path: str | PathLike[str]) -> tuple[FitParts, dict[str, Any], dict[str, Any]]:
    """With the whole description and all the arrays, among which any extras are."""
    version, description, arrays = read(Path(path).expanduser())
    description = upgraded(description)
    prior, columns = decode(description["prior"]), decode(description["columns"])
    index = decode_index(description["index"])
    data = Observations(arrays["y"], {}, columns, index, categories=reader_of(prior).categories)
    family = base_family(prior, data)
    labels, held_out = arrays["labels"], arrays["held_out"]
    if version == 1:
        # Format 1 calls row data "facts". Where there is a column of them, it is the only one.
        beside = arrays["facts"].T if "facts" in arrays else []
        data = replace(data, row_data=dict(zip(family.row_data_names, beside, strict=False)))
        transform = read_transform(description["transform"], None, data.table)
        blocks = [_named(arrays, "cluster_")]
    else:
        row_data = {name: arrays[f"row_data_{name}"] for name in description["row_data"]}
        data = replace(data, row_data=row_data, indexed=description["indexed"])
        data = with_source(data, description["source"])
        transform = Transform(arrays["bounds"][0], arrays["bounds"][1], arrays["insets"])
        arrays |= {name: _from_triangle(arrays[name]) for name in description["symmetric"]}
        blocks = [
            {k: np.moveaxis(a, -1, 0).copy() for k, a in _named(arrays, f"block_{number}_").items()}
            for number in range(len(family.parts))
        ]
        labels, held_out = (np.moveaxis(array, 0, -1).copy() for array in (labels, held_out))
    draws = Draws(
        base=family.prior,
        law=prior._law_of_draws,
        n_clusters=arrays["n_clusters"],
        of_law=_named(arrays, "law_"),
        clusters=family.with_arrays(family.joined(blocks)).prior,
        sizes=arrays["sizes"],
        keep_every=description["keep_every"],
        labels=labels,
        held_out=held_out,
    )
    rows = FittedRows.around(data, arrays.get("censoring")).without_copies(arrays.get("copy_of"))
    return (prior, rows, transform, draws, _read_sampling(description, arrays)), description, arrays


def _stored_checkpoint(sampling: Sampling, modelled: Floats) -> tuple[dict[str, Any], NamedArrays]:
    last = sampling.states
    if not isinstance(last, Checkpoint):
        last = Checkpoint.of(last or [], modelled)
    description = {
        "draw": last.draw,
        "generators": last.generators,
        "law_generator": sampling.rng_state,
        "ages": last.ages,
        "modes": sampling.modes,
        # Jumps between modes are not stored. Warm-up finds them again, from the same seed.
        "plan": None if sampling.jumps else sampling.plan,
    }
    variables: NamedArrays = {"last_labels": (("chain", "fitted_row"), last.labels)}
    if last.values is not None:
        variables["last_values"] = ("chain", "fitted_row", "latent_column"), last.values
    return description, variables


def _read_sampling(description: dict[str, Any], arrays: dict[str, Any]) -> Sampling:
    if (stored := description.get("checkpoint")) is None:
        return Sampling({})
    last = Checkpoint(
        stored["draw"],
        arrays["last_labels"],
        arrays.get("last_values"),
        stored["generators"],
        stored["ages"],
    )
    modes = SeparateModes(*stored["modes"]) if stored.get("modes") else None
    return Sampling(
        description["settings"], last, stored["plan"], None, stored["law_generator"], modes
    )


def _own_axes(name: str, array: Any) -> list[str]:
    return [f"{name}_axis_{axis}" for axis in range(array.ndim - 1)]


def _is_symmetric(array: Floats) -> bool:
    return array.ndim == 3 and np.array_equal(array, array.swapaxes(0, 1))


def _from_triangle(triangle: Floats) -> Floats:
    size = int(np.sqrt(2 * len(triangle)))
    matrices, (rows, columns) = np.empty((size, size, triangle.shape[1])), np.tril_indices(size)
    matrices[rows, columns] = matrices[columns, rows] = triangle
    return matrices


def _named(arrays: dict[str, Any], prefix: str) -> dict[str, Any]:
    return {name.removeprefix(prefix): a for name, a in arrays.items() if name.startswith(prefix)}


def write(path: Path, description: Any, variables: NamedArrays, posterior: xr.Dataset) -> None:
    text = np.frombuffer(json.dumps(description).encode(), dtype=np.uint8)
    fit = xr.Dataset({"description": (("byte",), text), **variables})
    attributes = {
        "format": _FORMAT,
        "format_version": _FORMAT_VERSION,
        "exactbayes_version": __version__,
        "sha256": _digest({str(name): array.values for name, array in fit.items()}),
    }
    groups = {"/": xr.Dataset(attrs=attributes), "/fit": fit, "/posterior": posterior}
    # Shuffling puts the numbers' like bytes side by side, where zlib finds them. The posterior's
    # matrices repeat whole numbers, which it would pull apart.
    packing = {
        place: {name: {"zlib": True, "complevel": 4, "shuffle": place == "/fit"} for name in group}
        for place, group in groups.items()
    }
    if not path.parent.is_dir():
        raise FileNotFoundError(f"There is no folder {str(path.parent)!r} to save the fit in.")
    with TemporaryDirectory(dir=path.parent, prefix=".saving-") as folder:
        draft = Path(folder) / "fit.nc"
        xr.DataTree.from_dict(groups).to_netcdf(draft, engine="h5netcdf", encoding=packing)
        if path.exists():  # a private file stays private
            shutil.copymode(path, draft)
        draft.replace(path)


def read(path: Path) -> tuple[int, Any, dict[str, Any]]:
    """The format's version, the description, and the arrays."""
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
    if attributes.get("format") != _FORMAT:
        raise ValueError(f"{path} is not a file that MixtureFit.save wrote.")
    if (version := attributes.get("format_version", 0)) > _FORMAT_VERSION:
        raise ValueError(
            f"{path} has format version {version}, from a newer release; this one reads up to "
            f"{_FORMAT_VERSION}. Upgrade exactbayes."
        )
    if attributes.get("sha256") != _digest(arrays):
        raise ValueError(f"{path} is damaged: its contents differ from what was saved.")
    return version, json.loads(arrays.pop("description").tobytes()), arrays


def _digest(arrays: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array, dtype=array.dtype.newbyteorder("<")).data)
    return digest.hexdigest()
