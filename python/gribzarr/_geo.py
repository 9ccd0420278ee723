"""Stations, boxes, other grids and earth-relative winds."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gribzarr import _geo_plans as plans
from gribzarr import _geo_winds as winds
from gribzarr._geo_arrays import as_slice, sample
from gribzarr._geo_frames import (
    Frame,
    Layout,
    Variable,
    describe,
    find_coordinate,
    floats,
    frames,
    match_role,
)
from gribzarr.errors import UsageError

Data = TypeVar("Data", xr.Dataset, xr.DataArray)
Method = Literal["nearest", "bilinear"]
Target = xr.Dataset | xr.DataArray | Mapping[str, ArrayLike] | tuple[ArrayLike, ArrayLike]

# A DataArray's name while it is in a Dataset, where its own might be that of a coordinate.
ARRAY = "the array"
ON_EARTH = ("latitude", "longitude")
LATITUDE = {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"}
LONGITUDE = {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"}


def at(data: Data, latitude: ArrayLike, longitude: ArrayLike, method: Method = "nearest") -> Data:
    """The values at stations; NaN at those that are off the grid.

    Lists of latitudes and longitudes give a `station` dimension, and numbers give none. DataArrays give
    their own dimensions and coordinates, and pandas Series their index; a list beside either runs along it.
    Longitudes are in either convention. A station whose place is NaN or masked gives NaN.

    The result is lazy if `data` is, and reads only the points that it needs. Wind components stay on the
    axes that they had: see `earth_winds`.
    """
    north, east = xr.broadcast(*_aligned(_stations(latitude, longitude), _stations(longitude, latitude)))
    coordinates = {**east.coords.variables, **north.coords.variables}
    coordinates["latitude"] = xr.Variable(north.dims, north.values, LATITUDE)
    coordinates["longitude"] = xr.Variable(east.dims, east.values, LONGITUDE)
    stations = Destination(
        Layout("list", None, floats(north), floats(east)), dict(north.sizes), coordinates, {}
    )
    dataset = _as_dataset(data)
    return _like(data, _move(dataset, frames(dataset), stations, method))


def crop(data: Data, west: float, south: float, east: float, north: float) -> Data:
    """The part of each grid that covers a box, which runs eastward from `west` and includes its edges.

    A projected or rotated grid keeps the least rows and columns that hold every point in the box. Where the
    box crosses the seam of a latitude-longitude grid, the longitudes are relabelled to run on from `west`.
    The result is lazy if `data` is.
    """
    dataset, is_empty = _as_dataset(data), True
    indexers: dict[Hashable, Any] = {}
    labels = {}
    for frame in frames(dataset):
        if frame.kind == "spectral":
            raise UsageError("spherical harmonics have no points to crop; regrid them onto the box")
        kept, longitudes = frame.layout(dataset).points().window((west, south, east, north))
        is_empty &= not all(indices.size for indices in kept)
        if frame.kind != "list":
            kept = [indices for indices, name in zip(kept, frame.placing, strict=True) if dataset[name].ndim]
        elif len(frame.dims) > 1:
            sides = np.unravel_index(kept[0].astype(np.intp), frame.shape(dataset))
            kept = [np.arange(side.min(), side.max() + 1) if side.size else side for side in sides]
        indexers.update(zip(frame.dims, map(as_slice, kept), strict=True))
        if longitudes is not None:
            axis = dataset.variables[frame.placing[1]]
            labels[frame.placing[1]] = xr.Variable(axis.dims, longitudes, axis.attrs)
    if is_empty:
        raise UsageError(
            f"no point is in the box with west={west}, south={south}, east={east}, north={north}"
        )
    return _like(data, dataset.isel(indexers).assign_coords(labels))


def regrid(data: Data, target: Target, method: Method = "bilinear") -> Data:
    """`data` on another grid; NaN where that is off its own.

    `target` is a Dataset or DataArray on one grid, `{"latitude": ..., "longitude": ...}`, or those two axes
    as a pair. Spherical harmonics are synthesised. Missing corners give their weight to the others.

    In a Dataset, each pair of grid-relative wind components comes out earth-relative. The result is lazy
    if `data` is.
    """
    dataset = _as_dataset(data)
    sources = frames(dataset)
    if isinstance(target, xr.Dataset | xr.DataArray):
        destination = _onto_grid(target)
    else:
        destination = _onto_axes(target, next(iter(sources)).definition)
    mappings = [frame.mapping for frame in sources if frame.mapping]
    result = _move(dataset.drop_vars(mappings), sources, destination, method)
    for frame, names in sources.items():
        _turn_pairs(result, frame, names, destination)
    return _like(data, result)


def earth_winds(u: xr.DataArray, v: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The eastward and northward components of a wind, or of any other vector.

    Components whose `GRIB_uvRelativeToGrid` attribute is 0 already are, and come back as they were. The
    others may have been sliced, cropped or taken at stations. The result is lazy if they are.
    """
    if not (isinstance(u, xr.DataArray) and isinstance(v, xr.DataArray)):
        raise TypeError("u and v must be DataArrays")
    flags = {component.attrs.get(winds.FOLLOWS_GRID) for component in (u, v)}
    if flags == {0}:
        return u, v
    if flags != {1}:
        raise UsageError(
            f"u and v must both have the attribute {winds.FOLLOWS_GRID}, "
            "as 1 if they follow the grid's axes or as 0 if they run east and north"
        )
    if dict(u.sizes) != dict(v.sizes):
        raise UsageError(f"u has dimensions {dict(u.sizes)} and v has {dict(v.sizes)}; put them on one grid")
    _aligned(u, v)
    dataset = _as_dataset(u)
    (frame,) = frames(dataset, or_point=True)
    definition = winds.followed(u.attrs, frame)
    if definition == winds.UNKNOWN:
        raise UsageError(f"u and v follow a grid, but {winds.NO_AXES}")
    if definition is None:
        return u.assign_attrs({winds.FOLLOWS_GRID: 0}), v.assign_attrs({winds.FOLLOWS_GRID: 0})
    east, north = winds.turned(u.variable, v.variable, definition, frame.layout(dataset), frame.dims)
    return xr.DataArray(east, u.coords, name=u.name), xr.DataArray(north, v.coords, name=v.name)


@dataclass
class Destination:
    """The points that data moves to, and what describes them."""

    layout: Layout
    sizes: dict[Hashable, int]
    coordinates: dict[Hashable, Variable]
    # For each variable that moves.
    attributes: dict[str, Any]


def _as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise TypeError(f"expected an xarray Dataset or DataArray, not {type(data).__name__}")
    return data.to_dataset(name=ARRAY) if isinstance(data, xr.DataArray) else data


def _like(data: Data, dataset: xr.Dataset) -> Data:
    if isinstance(data, xr.Dataset):
        return dataset
    array = dataset[ARRAY]
    array.name = data.name
    return array


def _aligned(first: xr.DataArray, second: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    try:
        return xr.align(first, second, join="exact", copy=False)
    except ValueError as error:
        raise UsageError(f"the two arrays must have the same lengths and labels: {error}") from None


def _stations(values: ArrayLike, partner: ArrayLike) -> xr.DataArray:
    """One coordinate of the stations. If it names no dimensions, it runs along those of the other."""
    if isinstance(values, xr.DataArray):
        return values.astype(np.float64)
    if isinstance(values, np.ma.MaskedArray):
        values = values.astype(np.float64).filled(np.nan)
    array = values.astype(np.float64) if isinstance(values, pd.Series) else np.asarray(values, np.float64)
    dims = _named_dims(values) or _named_dims(partner)
    if len(dims) != array.ndim:
        dims = ("station",) if array.ndim == 1 else tuple(f"station_{n}" for n in range(array.ndim))
    return xr.DataArray(array, dims=dims)


def _named_dims(values: ArrayLike) -> tuple[Hashable, ...]:
    if isinstance(values, pd.Series) and values.index.name:
        return (values.index.name,)
    return values.dims if isinstance(values, xr.DataArray) else ()


def _onto_grid(target: xr.Dataset | xr.DataArray) -> Destination:
    dataset = _as_dataset(target)
    if isinstance(target, xr.Dataset):
        # Files of grids often hold these as data variables.
        coordinates, variables = target.coords.variables, target.variables
        found = (find_coordinate(coordinates, role) or find_coordinate(variables, role) for role in ON_EARTH)
        dataset = target.set_coords([name for name in found if name])
    frame, *others = frames(dataset, "the target")
    if others or frame.kind == "spectral":
        raise UsageError("the target must be on one grid of points; pass one of its variables")
    spanned = set(frame.dims)
    names = [name for name in dataset.coords if set() < set(dataset.variables[name].dims) <= spanned]
    names += [name for name in (*frame.placing, frame.mapping) if name]
    attributes = dict(describe(frame.definition)["attributes"]) if frame.definition else {}
    if frame.mapping:
        attributes["grid_mapping"] = frame.mapping
    sizes = dict(zip(frame.dims, frame.shape(dataset), strict=True))
    return Destination(
        frame.layout(dataset), sizes, {name: dataset.variables[name] for name in names}, attributes
    )


def _onto_axes(target: Any, source_definition: str | None) -> Destination:
    """A latitude-longitude grid on the source's earth."""
    names: list[Hashable] = list(ON_EARTH)
    axes = target
    if isinstance(target, Mapping):
        names = [next((key for key in target if match_role(role, key)), role) for role in ON_EARTH]
        axes = [target.get(name) for name in names]
    if not isinstance(axes, tuple | list) or [np.ndim(axis) for axis in axes] != [1, 1]:
        raise UsageError(
            'the target must be a Dataset, a DataArray or {"latitude": [...], "longitude": [...]}'
        )
    layout = Layout("geographic", None, floats(axes[0]), floats(axes[1]))
    coordinates: dict[Hashable, Variable] = {
        names[0]: xr.Variable(names[:1], layout.y, LATITUDE | {"axis": "Y"}),
        names[1]: xr.Variable(names[1:], layout.x, LONGITUDE | {"axis": "X"}),
    }
    sizes, attributes = {name: axis.size for name, axis in coordinates.items()}, {}
    if source_definition:
        coordinates["crs"] = xr.Variable((), 0, describe(source_definition)["geographic"])
        attributes["grid_mapping"] = "crs"
    return Destination(layout, sizes, coordinates, attributes)


def _plan(dataset: xr.Dataset, frame: Frame, destination: Destination, method: str) -> plans.Plan:
    shape, targets = frame.shape(dataset), destination.layout
    if frame.kind == "spectral" and frame.definition:
        return plans.Synthesis(f"{frame.definition} {targets.token}", shape, frame.definition, targets)
    return plans.stencils(frame.layout(dataset), shape, targets, method)


def _move(
    dataset: xr.Dataset, sources: dict[Frame, list[Hashable]], destination: Destination, method: str
) -> xr.Dataset:
    """Samples the variables of each grid, keeps those that have no spatial dimension, and drops the rest."""
    spatial = {dim for frame in sources for dim in frame.dims}
    placing = {name for frame in sources for name in frame.placing}
    kept = {
        name: variable
        for name, variable in dataset.variables.items()
        if spatial.isdisjoint(variable.dims) and name not in placing
    }
    if clashes := [dim for dim in destination.sizes if dim in dataset.sizes and dim not in spatial]:
        raise UsageError(f"the data already has a dimension {clashes[0]}; rename it there or in the target")
    for frame, names in sources.items():
        plan = _plan(dataset, frame, destination, method)
        stale = {"coordinates", *(describe(frame.definition)["attributes"] if frame.definition else ())}
        if frame.mapping not in kept:
            stale.add("grid_mapping")
        for name in names:
            variable = dataset.variables[name]
            kept[name] = sample(variable, frame.dims, plan, destination.sizes)
            own = {key: value for key, value in variable.attrs.items() if key not in stale}
            if frame.mapping in kept:
                own["grid_mapping"] = frame.mapping
            kept[name].attrs = own | destination.attributes
    # A station's scalar labels, such as the time of the array that it came from, yield to the data's own.
    coordinates = destination.coordinates | {name: kept[name] for name in dataset.coords if name in kept}
    variables = {name: kept[name] for name in dataset.data_vars if name in kept}
    return xr.Dataset(variables, coordinates, dataset.attrs)


def _turn_pairs(result: xr.Dataset, frame: Frame, names: list[Hashable], destination: Destination) -> None:
    """Makes the winds that followed a grid earth-relative, or else says which grid they still follow."""
    followed = {}
    for name in names:
        variable = result.variables[name]
        if variable.attrs.get(winds.FOLLOWS_GRID) == 1:
            if definition := winds.followed(variable.attrs, frame):
                followed[name] = definition
            else:
                variable.attrs = winds.earth_relative(variable.attrs)
    for u, v in winds.pairs(result, followed):
        if followed[u] != winds.UNKNOWN:
            pair = result.variables[u], result.variables[v]
            result[u], result[v] = winds.turned(
                *pair, followed[u], destination.layout, tuple(destination.sizes)
            )
            del followed[u], followed[v]
    for name, definition in followed.items():
        if definition != destination.layout.definition:
            result.variables[name].attrs.pop("standard_name", None)
            result.variables[name].attrs[winds.FOLLOWED_GRID] = definition
            remedy = "regrid a Dataset of both components, or pass both to earth_winds"
            advice = winds.NO_AXES if definition == winds.UNKNOWN else remedy
            warnings.warn(f"{name} still follows the axes of its old grid: {advice}", stacklevel=3)
