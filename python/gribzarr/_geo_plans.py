"""Plans that turn the values of one grid into those at other points."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gribzarr import _core
from gribzarr._geo_frames import Layout

Positions = NDArray[np.intp]
# Points are read one by one if the box round them holds this many times more.
SPARSE = 16


def float_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """The type of what is computed from values of these types."""
    return np.result_type(*dtypes, np.float32)


@dataclass(frozen=True, eq=False)
class Stencils:
    """Interpolation from fields of `shape`: a row of corners and a row of fractions for each target."""

    token: str
    shape: tuple[int, ...]
    corners: NDArray[np.uint32]
    fractions: NDArray[np.float32]

    def apply(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Fills `out` from whole fields."""
        _core.interpolate(values, math.prod(self.shape), self.corners, self.fractions, out)

    def take(self, targets: Positions) -> Stencils:
        """The plan for some of the targets."""
        return replace(self, corners=self.corners[targets], fractions=self.fractions[targets])

    @cached_property
    def in_box(self) -> tuple[tuple[slice, ...], Stencils]:
        """The least box that holds the corners, and the plan for fields cut to it."""
        indices = np.unravel_index(self._present(), self.shape)
        box = tuple(
            slice(int(axis.min()), int(axis.max()) + 1) if axis.size else slice(0, 0) for axis in indices
        )
        shape = tuple(side.stop - side.start for side in box)
        within = tuple(axis - side.start for axis, side in zip(indices, box, strict=True))
        return box, self if shape == self.shape else self._moved(shape, np.ravel_multi_index(within, shape))

    @cached_property
    def reading(self) -> tuple[tuple[slice, ...] | tuple[Positions, ...], Stencils]:
        """What is quickest to read, a box or a list of points, and the plan for fields cut to that."""
        present = self._present()
        if SPARSE * present.size >= math.prod(self.in_box[1].shape):
            return self.in_box
        needed, numbers = np.unique(present, return_inverse=True)
        return np.unravel_index(needed, self.shape), self._moved(needed.shape, numbers)

    def _present(self) -> NDArray[np.uint32]:
        present: NDArray[np.uint32] = self.corners[self.corners != _core.ABSENT]
        return present

    def _moved(self, shape: tuple[int, ...], positions: ArrayLike) -> Stencils:
        corners = self.corners.copy()
        corners[corners != _core.ABSENT] = positions
        return replace(self, shape=shape, corners=corners)


@dataclass(frozen=True, eq=False)
class Synthesis:
    """The sum of spherical harmonics at `targets`."""

    token: str
    shape: tuple[int, ...]
    definition: str
    targets: Layout

    def apply(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        """Fills `out` from whole fields."""
        self.targets.points().synthesise(self.definition, values, out)

    def take(self, targets: Positions) -> Synthesis:
        """The plan for some of the targets."""
        return replace(self, targets=Layout("list", None, *self.targets.points().places(targets.tolist())))

    @property
    def in_box(self) -> tuple[tuple[slice, ...], Synthesis]:
        """Every value needs every coefficient."""
        return (slice(None),), self

    reading = in_box


Plan = Stencils | Synthesis


@lru_cache(maxsize=8)
def stencils(source: Layout, shape: tuple[int, ...], targets: Layout, method: str) -> Stencils:
    """Plans once for each pair of grids."""
    corners, fractions = source.points().plan(targets.points(), method)
    rows = (
        (corners.reshape(-1, 4), fractions.reshape(-1, 3))
        if fractions.size
        else (corners[:, None], np.empty((corners.size, 0), np.float32))
    )
    return Stencils(f"{source.token} {targets.token} {method}", shape, *rows)


@lru_cache(maxsize=4)
def turns(definition: str, points: Layout) -> NDArray[np.float32]:
    """The cosine and sine of the bearing of a grid's y axis at each point."""
    return points.points().turns(definition)
