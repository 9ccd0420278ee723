"""Which variables are the components of a vector, and which axes they follow."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

import numpy as np
import xarray as xr

from gribzarr import _core, _geo_arrays, _geo_plans
from gribzarr._geo_frames import Frame, Layout, Variable, describe

FOLLOWS_GRID = "GRIB_uvRelativeToGrid"
# On a component that has been moved to another grid: the definition of the one whose axes it still follows.
FOLLOWED_GRID = "GRIB_uvGridDefinition"
UNKNOWN = "unknown"
NO_AXES = "the directions of its axes are unknown, since the file does not give them or `crs` was dropped"
EARTH_NAMES = {on_grid: on_earth for on_earth, on_grid in _core.COMPONENT_NAMES}


def followed(attributes: dict[Any, Any], frame: Frame) -> str | None:
    """The definition of the grid that a grid-relative component follows; None if that runs east and north."""
    definition: str | None = attributes.get(FOLLOWED_GRID, frame.definition)
    if definition is None or definition == UNKNOWN:
        return None if definition is None and frame.kind == "geographic" else UNKNOWN
    facts = describe(definition)
    if facts["upright"]:
        return None
    return definition if facts["placed"] or facts["spectral"] else UNKNOWN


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


def turned(
    u: Variable, v: Variable, definition: str, points: Layout, dims: tuple[Hashable, ...]
) -> tuple[Variable, Variable]:
    """Components along the axes of the grid with this definition, at `points`, as east and north."""
    turns = _geo_plans.turns(definition, points)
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
