"""Which variables are the components of a vector, and which axes they follow."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from gribzarr import _core, _geo_arrays, _geo_plans
from gribzarr._geo_frames import Layout

FOLLOWS_GRID = "GRIB_uvRelativeToGrid"
# On a component that has been moved to another grid: the definition of the one whose axes it still follows.
FOLLOWED_GRID = "GRIB_uvGridDefinition"
EARTH_NAMES = {on_grid: on_earth for on_earth, on_grid in _core.COMPONENT_NAMES}


def pairs(dataset: xr.Dataset, names: Iterable[Hashable]) -> Iterator[tuple[Hashable, Hashable]]:
    """Each u with its v, by their names or else by their long names."""
    left = list(names)
    for label in (str, lambda name: str(dataset.variables[name].attrs.get("long_name", ""))):
        for u in list(left):
            text = label(u).lower()
            wanted = {f"{text[: at.start()]}v{text[at.end() :]}" for at in re.finditer("u", text)}
            same_dims = [name for name in left if dataset.variables[name].dims == dataset.variables[u].dims]
            partners = [name for name in same_dims if label(name).lower() in wanted]
            if len(partners) == 1 and [name for name in same_dims if label(name).lower() == text] == [u]:
                left.remove(u)
                left.remove(partners[0])
                yield u, partners[0]


def turned(u: xr.Variable, v: xr.Variable, definition: str, points: Layout, dims: tuple[Hashable, ...]) -> tuple[xr.Variable, xr.Variable]:
    """Components along the axes of the grid with this definition, at `points`, as east and north."""
    turns = _geo_plans.turns(definition, points)
    if turns is None:
        east, north = u.copy(deep=False), v.copy(deep=False)
    else:
        angles = xr.Variable(dims, turns.view(np.complex64).reshape([u.sizes[dim] for dim in dims]))
        east, north = _geo_arrays.turn(u, v if v.dims == u.dims else v.transpose(*u.dims), angles)
    east.attrs, north.attrs = earth_relative(u.attrs), earth_relative(v.attrs)
    return east, north


def earth_relative(attributes: dict[Any, Any]) -> dict[Any, Any]:
    """A component's attributes once it runs east or north."""
    attributes = {key: value for key, value in attributes.items() if key != FOLLOWED_GRID}
    if attributes.get("standard_name") in EARTH_NAMES:
        attributes["standard_name"] = EARTH_NAMES[attributes["standard_name"]]
    return attributes | {FOLLOWS_GRID: 0}
