"""Stations, boxes, other grids and earth-relative winds."""

from __future__ import annotations

import json
import re
import warnings
from collections.abc import Hashable, Mapping
from functools import lru_cache, partial
from typing import Any, Literal, NamedTuple, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike

from gribzarr._core import COMPONENT_NAMES, UNKNOWN_GRID, Frame, find_frames, pair_components
from gribzarr._geo_arrays import pointwise, relabel, sample, turn
from gribzarr._private import Variable, lazy_data
from gribzarr.errors import UsageError

Data = TypeVar("Data", xr.Dataset, xr.DataArray)
Method = Literal["nearest", "bilinear"]
Target = xr.Dataset | xr.DataArray | Mapping[str, ArrayLike] | tuple[ArrayLike, ArrayLike]

# A DataArray's name while it is in a Dataset, where its own might be that of a coordinate.
ARRAY = "the array"
LATITUDE = {"standard_name": "latitude", "long_name": "latitude", "units": "degrees_north"}
LONGITUDE = {"standard_name": "longitude", "long_name": "longitude", "units": "degrees_east"}
# CF forbids a fill value on an axis, and xarray would write one.
NO_FILL = {"_FillValue": None}
# Our attributes, and cfgrib's, that hold only for a whole grid.
EXTENT = re.compile(r"GRIB_(N[xyij]|numberOfPoints|(lat|long)itudeOf(First|Last)GridPoint.*)")
FOLLOWS_GRID = "GRIB_uvRelativeToGrid"
# On a component that has been moved to another grid: the definition of the one whose axes it still follows.
FOLLOWED_GRID = "GRIB_uvGridDefinition"
NO_AXES = "the directions of its axes are unknown, since the file does not give them or `crs` was dropped"
EARTH_NAMES = {on_grid: on_earth for on_earth, on_grid in COMPONENT_NAMES}
turns_at = lru_cache(maxsize=4)(Frame.turns)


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
    stations = Frame(False, north.shape, north.values, east.values)
    dataset = _as_dataset(data)
    return _like(data, _move(dataset, _grids(dataset), Grid(stations, north.dims, coordinates), {}, method))


def crop(data: Data, west: float, south: float, east: float, north: float) -> Data:
    """The part of each grid that covers a box, which runs eastward from `west` and includes its edges.

    A projected or rotated grid keeps the least rows and columns that hold every point in the box. Longitudes
    come out in the convention that the box was given in. The result is lazy if `data` is.
    """
    dataset, edges = _as_dataset(data), (west, south, east, north)
    grids = _grids(dataset)
    windows = [grid.frame.window(edges) for grid in grids]
    if not any(has_points for has_points, _ in windows):
        raise UsageError(f"no point is in the box with {west=}, {south=}, {east=}, {north=}")
    for grid, (_, kept) in zip(grids, windows, strict=True):
        dataset = dataset.isel(dict(zip(grid.dims, kept, strict=True)))
    for name in {grid.longitude for grid in grids} - {None}:
        old = dataset.variables[name]
        (labels,) = pointwise(partial(relabel, edges), [old])
        encoding = NO_FILL if old.dims == (name,) else None
        dataset = dataset.assign_coords({name: xr.Variable(old.dims, labels, old.attrs, encoding)})
    return _like(data, dataset)


def regrid(data: Data, target: Target, method: Method = "bilinear") -> Data:
    """`data` on another grid; NaN where that is off its own.

    `target` is a Dataset or DataArray on one grid, `{"latitude": ..., "longitude": ...}`, or those two axes
    as a pair. Spherical harmonics are synthesised. Missing corners give their weight to the others.
    Directions are interpolated round the circle, and categories take the nearest point.

    In a Dataset, each pair of grid-relative wind components comes out earth-relative. The result is lazy
    if `data` is.
    """
    dataset = _as_dataset(data)
    sources = _grids(dataset)
    is_grid = isinstance(target, xr.Dataset | xr.DataArray)
    destination = _onto_grid(target) if is_grid else _onto_axes(target, sources[0].frame)
    gained = json.loads(destination.frame.attributes())[0]
    gained |= {"grid_mapping": destination.mapping} if destination.mapping else {}
    dataset = dataset.drop_vars([grid.mapping for grid in sources if grid.mapping])
    result = _move(dataset, sources, destination, gained, method)
    for source in sources:
        _turn_pairs(result, source, destination)
    return _like(data, result)


def earth_winds(u: xr.DataArray, v: xr.DataArray) -> tuple[xr.DataArray, xr.DataArray]:
    """The eastward and northward components of a wind, or of any other vector.

    Components whose `GRIB_uvRelativeToGrid` attribute is 0 already are, and come back as they were. The
    others may have been sliced, cropped or taken at stations. The result is lazy if they are.
    """
    if not (isinstance(u, xr.DataArray) and isinstance(v, xr.DataArray)):
        raise TypeError("u and v must be DataArrays")
    flags = {component.attrs.get(FOLLOWS_GRID) for component in (u, v)}
    if flags == {0}:
        return u, v
    if flags != {1}:
        raise UsageError(
            f"u and v must both have the attribute {FOLLOWS_GRID}, "
            "as 1 if they follow the grid's axes or as 0 if they run east and north"
        )
    if dict(u.sizes) != dict(v.sizes):
        raise UsageError(f"u has dimensions {dict(u.sizes)} and v has {dict(v.sizes)}; put them on one grid")
    _aligned(u, v)
    (grid,) = _grids(_as_dataset(u), "component")
    definition = grid.frame.followed(u.attrs.get(FOLLOWED_GRID))
    if definition == UNKNOWN_GRID:
        raise UsageError(f"u and v follow a grid, but {NO_AXES}")
    if definition is None:
        return u.assign_attrs({FOLLOWS_GRID: 0}), v.assign_attrs({FOLLOWS_GRID: 0})
    east, north = _turned(u.variable, v.variable, definition, grid)
    return xr.DataArray(east, u.coords, name=u.name), xr.DataArray(north, v.coords, name=v.name)


class Grid(NamedTuple):
    """A frame, with its parts in a dataset and the variables that span it."""

    frame: Frame
    dims: tuple[Hashable, ...]
    coordinates: dict[Hashable, Variable]
    mapping: Hashable | None = None
    longitude: Hashable | None = None
    variables: tuple[Hashable, ...] = ()


def _grids(dataset: xr.Dataset, role: str = "data") -> list[Grid]:
    """Describes the dataset to Rust, which finds its grids."""
    arrays, keys = dataset.variables, {str(key): key for key in (*dataset.variables, *dataset.sizes)}

    def described(name: Hashable, it: Variable) -> Any:
        is_chunked = bool(it.chunks) or ("chunks" in it.encoding and lazy_data(it) is not None)
        facts = name in dataset.coords, it.dtype.kind in "fiu", is_chunked
        return str(name), list(map(str, it.dims)), facts, it.encoding | it.attrs

    def read(name: str, dims: list[str], steps: list[int]) -> Any:
        few = {keys[dim]: slice(None, None, step) for dim, step in zip(dims, steps, strict=True)}
        picked: Any = arrays[keys[name]].isel(few, missing_dims="ignore").compute()
        sizes = {dim: len(range(dataset.sizes[dim])[part]) for dim, part in few.items()}
        return np.asarray(picked.set_dims(sizes), np.float64)

    sizes, grids = [(str(dim), size) for dim, size in dataset.sizes.items()], []
    for frame, lists, singles in find_frames([described(*it) for it in arrays.items()], sizes, read, role):
        dims, coordinates, variables = (tuple(keys[name] for name in names) for names in lists)
        longitude, mapping = (name and keys[name] for name in singles)
        grids.append(Grid(frame, dims, {it: arrays[it] for it in coordinates}, mapping, longitude, variables))
    return grids


def _as_dataset(data: xr.Dataset | xr.DataArray) -> xr.Dataset:
    if not isinstance(data, xr.Dataset | xr.DataArray):
        raise TypeError(f"expected an xarray Dataset or DataArray, not {type(data).__name__}")
    return data.to_dataset(name=ARRAY) if isinstance(data, xr.DataArray) else data


def _like(data: Data, dataset: xr.Dataset) -> Data:
    """A result as the kind of thing that `data` is. It is on other points, so it loses the grid's extent."""
    dataset = dataset.copy()
    for variable in dataset.variables.values():
        variable.attrs = {key: it for key, it in variable.attrs.items() if not EXTENT.fullmatch(str(key))}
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
        values = np.ma.filled(values.astype(np.float64), np.nan)
    array = values.astype(np.float64) if isinstance(values, pd.Series) else np.asarray(values, np.float64)
    dims = _named_dims(values) or _named_dims(partner)
    if len(dims) != array.ndim:
        dims = ("station",) if array.ndim == 1 else tuple(f"station_{n}" for n in range(array.ndim))
    return xr.DataArray(array, dims=dims)


def _named_dims(values: ArrayLike) -> tuple[Hashable, ...]:
    if isinstance(values, pd.Series) and values.index.name:
        return (values.index.name,)
    return values.dims if isinstance(values, xr.DataArray) else ()


def _onto_grid(target: Any) -> Grid:
    dataset = _as_dataset(target)
    grid, *others = _grids(dataset, "target")
    if others or not grid.coordinates:
        raise UsageError("the target must be on one grid of points; pass one of its variables")
    names = [name for name in dataset.coords if set() < set(dataset.variables[name].dims) <= set(grid.dims)]
    coordinates = {name: dataset.variables[name] for name in (*names, grid.mapping) if name}
    return grid._replace(coordinates=coordinates | grid.coordinates)


def _onto_axes(target: Any, source: Frame) -> Grid:
    """A latitude-longitude grid on the source's earth."""
    names, axes = ["latitude", "longitude"], target
    if isinstance(target, Mapping):
        patterns = (re.compile(rf"({name[:3]}|{name})(_\d+)?", re.IGNORECASE) for name in names)
        names = [next((key for key in target if it.fullmatch(str(key))), "") for it in patterns]
        axes = [target.get(name) for name in names]
    if not isinstance(axes, tuple | list) or [np.ndim(axis) for axis in axes] != [1, 1]:
        raise UsageError('the target must be a Dataset, a DataArray or {"latitude": ..., "longitude": ...}')
    y, x = (np.array(axis, np.float64) for axis in axes)
    coordinates: dict[Hashable, Variable] = {
        names[0]: xr.Variable(names[:1], y, LATITUDE | {"axis": "Y"}, NO_FILL),
        names[1]: xr.Variable(names[1:], x, LONGITUDE | {"axis": "X"}, NO_FILL),
    }
    if mapping := "crs" if source.definition else None:
        coordinates[mapping] = xr.Variable((), 0, json.loads(source.attributes())[1])
    return Grid(Frame(True, (y.size, x.size), y, x), tuple(names), coordinates, mapping)


def _move(dataset: xr.Dataset, sources: list[Grid], to: Grid, gained: Any, method: str) -> xr.Dataset:
    """Samples the variables of each grid, keeps those that have no spatial dimension, and drops the rest."""
    spatial = {dim for grid in sources for dim in grid.dims}
    placing = {name for grid in sources for name in grid.coordinates}
    kept = {
        key: it for key, it in dataset.variables.items() if spatial.isdisjoint(it.dims) and key not in placing
    }
    if clashes := [dim for dim in to.dims if dim in dataset.sizes and dim not in spatial]:
        raise UsageError(f"the data already has a dimension {clashes[0]}; rename it there or in the target")
    for grid in sources:
        stale = {"coordinates", "grid_mapping", *json.loads(grid.frame.attributes())[0]}
        mapping = {"grid_mapping": grid.mapping} if grid.mapping in kept else {}
        for name in grid.variables:
            old = dataset.variables[name]
            dims = (*(dim for dim in old.dims if dim not in grid.dims), *to.dims)
            attributes = {key: it for key, it in old.attrs.items() if key not in stale} | mapping | gained
            kept[name] = xr.Variable(dims, sample(old, grid.dims, grid.frame, to.frame, method), attributes)
    # A station's scalar labels, such as the time of the array that it came from, yield to the data's own.
    coordinates = to.coordinates | {name: kept[name] for name in dataset.coords if name in kept}
    variables = {name: kept[name] for name in dataset.data_vars if name in kept}
    return xr.Dataset(variables, coordinates, dataset.attrs)


def _turn_pairs(result: xr.Dataset, source: Grid, destination: Grid) -> None:
    """Makes the winds that followed a grid earth-relative, or else says which grid they still follow."""
    followed, arrays = {}, result.variables
    for name in (name for name in source.variables if arrays[name].attrs.get(FOLLOWS_GRID) == 1):
        if definition := source.frame.followed(arrays[name].attrs.get(FOLLOWED_GRID)):
            followed[name] = definition
        else:
            arrays[name].attrs = _earth_relative(arrays[name].attrs)
    left = list(followed)
    labels = [(str(it), str(arrays[it].attrs.get("long_name", "")), str(arrays[it].dims)) for it in left]
    for u, v in ((left[u], left[v]) for u, v in pair_components(labels) if followed[left[u]] != UNKNOWN_GRID):
        result[u], result[v] = _turned(arrays[u], arrays[v], followed[u], destination)
        del followed[u], followed[v]
    for name, definition in followed.items():
        if definition != destination.frame.definition:
            result.variables[name].attrs.pop("standard_name", None)
            result.variables[name].attrs[FOLLOWED_GRID] = definition
            remedy = "regrid a Dataset of both components, or pass both to earth_winds"
            advice = NO_AXES if definition == UNKNOWN_GRID else remedy
            warnings.warn(f"{name} still follows the axes of its old grid: {advice}", stacklevel=3)


def _turned(u: Variable, v: Variable, definition: str, grid: Grid) -> list[Variable]:
    """Components along the axes of the grid with this definition, at those of `grid`, as east and north."""
    turns: Any = xr.Variable(grid.dims, turns_at(grid.frame, definition).view("c8").reshape(grid.frame.shape))
    both = pointwise(turn, [u, v if v.dims == u.dims else v.transpose(*u.dims)], turns.set_dims(u.dims).data)
    return [xr.Variable(u.dims, new, _earth_relative(it.attrs)) for new, it in zip(both, (u, v), strict=True)]


def _earth_relative(attributes: dict[Any, Any]) -> dict[Any, Any]:
    attributes = {key: value for key, value in attributes.items() if key != FOLLOWED_GRID}
    if attributes.get("standard_name") in EARTH_NAMES:
        attributes["standard_name"] = EARTH_NAMES[attributes["standard_name"]]
    return attributes | {FOLLOWS_GRID: 0}
