"""Draws as the netCDF file that ArviZ reads, written without the seconds that importing it takes."""

import io
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    import xarray

type Groups = Mapping[str, Mapping[str, np.ndarray]]


def write_draws(groups: Groups, path: Path) -> None:
    import h5netcdf

    # HDF5 recovers badly from a full disk, so it writes to memory.
    content = io.BytesIO()
    with h5netcdf.File(content, "w") as file:
        for title, variables in groups.items():
            group = file.create_group(title)
            for name, values in variables.items():
                dimensions = _dimensions(name, values)
                for dimension, size in zip(dimensions, values.shape, strict=True):
                    if dimension not in group.dimensions:
                        group.dimensions[dimension] = size
                        group.create_variable(dimension, (dimension,), data=np.arange(size))
                is_logical = values.dtype == bool
                variable = group.create_variable(
                    _variable(name), dimensions, data=values.astype("i1") if is_logical else values
                )
                if is_logical:
                    variable.attrs["dtype"] = "bool"  # xarray's convention
    path.write_bytes(content.getbuffer())


def read_draws(path: Path, names: Mapping[str, list[str]]) -> dict[str, dict[str, np.ndarray]]:
    import h5py

    def values(variable: h5py.Dataset) -> np.ndarray:
        return variable[...].astype(bool) if "dtype" in variable.attrs else variable[...]

    with h5py.File(path, "r", locking=False) as file:
        return {
            title: {name: values(file[title][_variable(name)]) for name in members}
            for title, members in names.items()
        }


def as_datatree(groups: Groups) -> "xarray.DataTree":
    import xarray

    datasets = {}
    for title, variables in groups.items():
        dataset = xarray.Dataset(
            {_variable(name): (_dimensions(name, v), v) for name, v in variables.items()}
        )
        datasets[title] = dataset.assign_coords({name: np.arange(n) for name, n in dataset.sizes.items()})
    return xarray.DataTree.from_dict(datasets)


def _variable(name: str) -> str:
    """A slash would start a new group. Its stand-in looks the same."""
    return name.replace("/", "\N{DIVISION SLASH}")


def _dimensions(name: str, values: np.ndarray) -> tuple[str, ...]:
    return ("chain", "draw", *(f"{_variable(name)}_dim_{i}" for i in range(values.ndim - 2)))
