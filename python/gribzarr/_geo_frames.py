"""Finding which grid a variable is on, and where its values are, from its coordinates."""

from __future__ import annotations

import hashlib
import json
import math
import re
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from gribzarr import _core
from gribzarr.errors import UsageError

Variable: TypeAlias = "xr.Variable[Any, Any, Any]"

# The names and the CF standard names by which each coordinate is known.
ROLES = {
    "latitude": ("lat|latitude", ("latitude",)),
    "longitude": ("lon|longitude", ("longitude",)),
    "y": ("y", ("projection_y_coordinate", "grid_latitude")),
    "x": ("x", ("projection_x_coordinate", "grid_longitude")),
}
SPATIAL_DIMENSION = re.compile(r"(latitude|longitude|y|x|values)(_\d+)?")


@lru_cache(maxsize=64)
def describe(definition: str) -> dict[str, Any]:
    """What Rust knows of the grid with this definition."""
    facts: dict[str, Any] = json.loads(_core.describe_grid(definition))
    return facts


def floats(values: ArrayLike) -> NDArray[np.float64]:
    """A flat copy in double precision."""
    return np.array(values, np.float64).ravel()


@dataclass(frozen=True, eq=False)
class Layout:
    """The arguments of `_core.Points`, in a form that can be pickled and used as a key."""

    kind: Literal["axes", "geographic", "list", "whole"]
    definition: str | None
    y: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))
    x: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))

    @cached_property
    def token(self) -> str:
        """Equal for equal layouts."""
        digest = hashlib.sha256(f"{self.kind} {self.definition} {self.y.size}".encode())
        digest.update(self.y.data)
        digest.update(self.x.data)
        return digest.hexdigest()

    def __hash__(self) -> int:
        return hash(self.token)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and self.token == other.token

    def points(self) -> _core.Points:
        """The points, in Rust."""
        return _core.Points(self.kind, self.definition, self.y, self.x)


@dataclass(frozen=True)
class Frame:
    """A grid as a dataset has it: the names of its parts."""

    kind: Literal["axes", "geographic", "list", "spectral"]
    dims: tuple[Hashable, ...]
    # The coordinates that place it: y and x, or latitude and longitude.
    placing: tuple[Hashable, ...]
    mapping: Hashable | None
    definition: str | None

    def shape(self, dataset: xr.Dataset) -> tuple[int, ...]:
        """The lengths of its dimensions."""
        return tuple(dataset.sizes[dim] for dim in self.dims)

    def layout(self, dataset: xr.Dataset) -> Layout:
        """Where its values are."""
        coordinates = [dataset.variables[name] for name in self.placing]
        if self.kind in ("axes", "geographic"):
            return Layout(self.kind, self.definition, *map(floats, coordinates))
        if self._is_whole(dataset):
            return Layout("whole", self.definition)
        sizes = dict(zip(self.dims, self.shape(dataset), strict=True))
        return Layout("list", self.definition, *(_at_each_point(it, sizes) for it in coordinates))

    def fits(self, dataset: xr.Dataset, on_earth: tuple[Hashable, ...]) -> bool:
        """Whether the axes put a few points at these latitudes and longitudes, as relabelled ones do not."""
        if any(dataset.variables[name].dtype.kind not in "fiu" for name in self.placing):
            return False
        axes = self.layout(dataset)
        coordinates = [dataset.variables[name] for name in on_earth]
        # Reading a few points of a chunk costs all of it.
        is_costly = any(it.chunks or ("chunks" in it.encoding and not it._in_memory) for it in coordinates)
        if (share := _share_of_grid(axes)) == "whole" or (share == "part" and is_costly):
            return True
        few, positions = _few_points(self.shape(dataset))
        sizes = dict(zip(self.dims, positions.shape, strict=True))
        picked = (
            it.isel(dict(zip(self.dims, few, strict=True)), missing_dims="ignore") for it in coordinates
        )
        return axes.points().has(positions.ravel().tolist(), *(_at_each_point(it, sizes) for it in picked))

    def _is_whole(self, dataset: xr.Dataset) -> bool:
        """Whether a list is as the file has it; a sample saves computing millions of places."""
        if self.definition is None or len(self.dims) != 1:
            return False
        facts, (count,) = describe(self.definition), self.shape(dataset)
        if not facts["placed"] or facts["dimensions"] != [["values", count]]:
            return False
        sample = np.linspace(0, count - 1, min(count, 257)).astype(int)
        picked = (
            dataset.variables[name].isel({self.dims[0]: sample}, missing_dims="ignore")
            for name in self.placing
        )
        return Layout("whole", self.definition).points().has(sample.tolist(), *map(floats, picked))


def _at_each_point(coordinate: Variable, sizes: dict[Hashable, int]) -> NDArray[np.float64]:
    return floats(coordinate.compute().set_dims(sizes))  # type: ignore[no-untyped-call]


def _few_points(shape: tuple[int, ...]) -> tuple[list[slice], NDArray[np.intp]]:
    """About the ends and middle of each side: as slices, and as positions."""
    few = [slice(None, None, max(1, (size - 1) // 2)) for size in shape]
    indices = np.ix_(*(np.arange(size)[part] for size, part in zip(shape, few, strict=True)))
    return few, np.asarray(np.ravel_multi_index(indices, shape))


@lru_cache(maxsize=64)
def _share_of_grid(axes: Layout) -> Literal["whole", "part"] | None:
    """Whether a few points show the axes to be as the file has them, or at least on its grid's points."""
    shape, whole = (axes.y.size, axes.x.size), Layout("whole", axes.definition).points()
    positions = _few_points(shape)[1].ravel().tolist()
    places = axes.points().places(positions)
    own_shape = tuple(size for _, size in describe(axes.definition)["dimensions"])
    if shape == own_shape and whole.has(positions, *places):
        return "whole"
    nearest, _ = whole.plan(Layout("list", None, *places).points(), "nearest")
    return "part" if whole.has(nearest.tolist(), *places) else None


def frames(
    dataset: xr.Dataset, subject: str = "the data", *, or_point: bool = False
) -> dict[Frame, list[Hashable]]:
    """Each grid with the variables that span it. A dataset of coordinates alone has its first grid.

    With `or_point`, one latitude and longitude count as a grid of no dimensions.
    """
    found: dict[Frame, list[Hashable]] = {}
    known: dict[tuple[Hashable, ...], Frame | None] = {}
    for name in dataset.data_vars:
        variable = dataset.variables[name]
        mapping = variable.attrs.get("grid_mapping", variable.encoding.get("grid_mapping"))
        key = (mapping, *variable.dims)
        if key not in known:
            known[key] = _frame(dataset, name, variable.dims, mapping, or_point)
        if frame := known[key]:
            found.setdefault(frame, []).append(name)
    if not found and (frame := _frame(dataset, subject, tuple(dataset.sizes), None, False)):
        found[frame] = []
    if not found:
        raise UsageError(
            f"{subject} has no grid: it needs latitude and longitude coordinates along a dimension"
        )
    return found


def _frame(
    dataset: xr.Dataset, name: Hashable, dims: tuple[Hashable, ...], mapping: Hashable | None, or_point: bool
) -> Frame | None:
    spatial = [match for dim in dims if (match := SPATIAL_DIMENSION.fullmatch(str(dim)))]
    # With no spatial dimension left, the grid mapping's name still has the grid's suffix.
    suffix = (spatial[0][2] or "") if spatial else "".join(re.findall(r"_\d+$", str(mapping)))
    variables = dataset.variables
    if mapping not in variables:
        mapping = f"crs{suffix}" if f"crs{suffix}" in variables else None
    definition = variables[mapping].attrs.get(_core.DEFINITION_ATTRIBUTE) if mapping else None
    facts = describe(definition) if definition else {}
    coordinates = {key: variables[key] for key in dataset.coords if set(variables[key].dims) <= set(dims)}

    def placed_by(*roles: str) -> tuple[tuple[Hashable, ...], tuple[Hashable, ...]]:
        names = tuple(find_coordinate(coordinates, role, suffix) for role in roles)
        spanned = () if None in names else (dim for name in names for dim in coordinates[name].dims)
        return tuple(dict.fromkeys(spanned)), names

    def are_axes(spanned: tuple[Hashable, ...], names: tuple[Hashable, ...]) -> bool:
        ranks = [coordinates[name].ndim for name in names if name]
        return bool(spanned) and max(ranks) == 1 and sum(ranks) == len(spanned)

    on_map, on_earth = placed_by("y", "x"), placed_by("latitude", "longitude")
    is_projected = facts.get("placed") and facts["dimensions"][0][0] == "y"
    # Axes that the user has put in other units no longer fit the projection.
    units = {coordinates[name].attrs.get("units", "m") for name in on_map[1] if name}
    if is_projected and are_axes(*on_map) and units <= {"m", "meter", "degrees"}:
        axes = Frame("axes", *on_map, mapping, definition)
        if set(on_earth[0]) != set(axes.dims) or axes.fits(dataset, on_earth[1]):
            return axes
    if on_earth[0]:
        is_table = are_axes(*on_earth) and (len(on_earth[0]) == 2 or on_earth[0][0] in on_earth[1])
        return Frame("geographic" if is_table else "list", *on_earth, mapping, definition)
    if or_point and None not in on_earth[1]:
        return Frame("list", *on_earth, mapping, definition)
    if definition is None or len(spatial) < len(facts["dimensions"]):
        return None
    own, count = tuple(match[0] for match in spatial), math.prod(size for _, size in facts["dimensions"])
    if not facts["spectral"]:
        raise UsageError(
            f"{name} has no latitudes and longitudes ({facts['summary']}); "
            "give it some with assign_coords(latitude=..., longitude=...), or leave it out"
        )
    if math.prod(dataset.sizes[dim] for dim in own) != count:
        raise UsageError(f"{name} is {facts['summary']}, and needs all of its {count} coefficients")
    return Frame("spectral", own, (), mapping, definition)


def match_role(role: str, name: Hashable) -> re.Match[str] | None:
    """Matches a name of the coordinate with this role. The group is the grid's suffix."""
    return re.fullmatch(rf"(?:{ROLES[role][0]})(_\d+)?", str(name), re.IGNORECASE)


def find_coordinate(coordinates: Mapping[Hashable, Variable], role: str, suffix: str = "") -> Hashable | None:
    """The coordinate with this role: for choice one along a dimension, and with the grid's suffix."""
    standard_names = ROLES[role][1]
    ranked = []
    for name, variable in coordinates.items():
        match = match_role(role, name)
        has_suffix = match is not None and (match[1] or "") == suffix
        if match or variable.attrs.get("standard_name") in standard_names:
            ranked.append(((variable.ndim > 0, has_suffix), name))
    return max(ranked, key=lambda pair: pair[0])[1] if ranked else None
