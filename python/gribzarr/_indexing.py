"""NumPy's advanced indexing, on top of the selections that Rust reads."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Item: TypeAlias = "int | slice | NDArray[Any]"
Read: TypeAlias = Callable[[Sequence[Item], bool], NDArray[Any]]
"""Reads every combination of what the items pick; with True, the last two go in pairs."""

# Reading a block and gathering from it is the quick way, until the block is this much larger than the result.
_WASTE = 4
_BASIC = {slice, int}


def outer_item(item: Any) -> Item:
    """An integer, slice or list of indices as Rust takes it."""
    if isinstance(item, slice | int):
        return item
    return np.asarray(item, dtype=np.int64) if np.ndim(item) else int(item)


def _compact(indices: NDArray[Any]) -> NDArray[Any]:
    """The smallest array that broadcasts to `indices`."""
    for axis in range(indices.ndim):
        first = indices[(slice(None),) * axis + (slice(0, 1),)]
        if indices.shape[axis] > 1 and (indices.strides[axis] == 0 or (indices == first).all()):
            indices = first
    return indices


def _vary_together(rows: NDArray[Any], columns: NDArray[Any]) -> bool:
    return math.prod(np.broadcast_shapes(rows.shape, columns.shape)) < rows.size * columns.size


def take(read: Read, key: Sequence[Any], can_pair: bool) -> NDArray[Any]:
    """What `array[key]` gives, for one item on each dimension. `can_pair` if the last two are a grid's."""
    if _BASIC.issuperset(map(type, key)):
        return read(key, False)
    if all(isinstance(item, slice) or not np.ndim(item) for item in key):
        return read([outer_item(item) for item in key], False)
    lists = {
        axis: np.flatnonzero(item) if np.asarray(item).dtype == bool else np.asarray(item, dtype=np.int64)
        for axis, item in enumerate(key)
        if not isinstance(item, slice)
    }
    shape = np.broadcast_shapes(*(indices.shape for indices in lists.values()))
    lists = {axis: _compact(indices) for axis, indices in lists.items()}
    picks: list[Item] = list(key)
    gather: list[Any] = [slice(None)] * len(key)
    rows, columns = lists.get(len(key) - 2), lists.get(len(key) - 1)
    paired = False
    if can_pair and rows is not None and columns is not None and _vary_together(rows, columns):
        rows, columns = np.broadcast_arrays(rows, columns)
        picks[-2:] = rows.ravel(), columns.ravel()
        gather[-2:] = [np.arange(rows.size).reshape(rows.shape)]
        paired = True
    block = gather[-1].size if paired else 1
    varying = []
    for axis, indices in lists.items():
        if axis < len(key) - 2 * paired:
            unique, inverse = np.unique(indices, return_inverse=True)
            picks[axis], gather[axis] = unique, inverse.reshape(indices.shape)
            block *= unique.size
            varying += [axis] * (unique.size > 1)
    if block > _WASTE * math.prod(shape) and len(lists) == len(key) and varying:
        return _take_in_groups(read, list(lists.values()), varying[0], shape, can_pair)
    gather = [item if isinstance(item, slice) else np.broadcast_to(item, shape) for item in gather]
    values: NDArray[Any] = read(picks, paired)[tuple(gather)]
    return values


def _take_in_groups(
    read: Read, key: list[NDArray[Any]], axis: int, shape: tuple[int, ...], can_pair: bool
) -> NDArray[Any]:
    """One read for each index along `axis`, as suits a track through time and space."""
    flat = [np.broadcast_to(indices, shape).ravel() for indices in key]
    order = np.argsort(flat[axis], kind="stable")
    groups = np.split(order, np.flatnonzero(np.diff(flat[axis][order])) + 1)
    values: NDArray[Any] = np.concatenate(
        [take(read, [indices[group] for indices in flat], can_pair) for group in groups]
    )
    return np.reshape(values[np.argsort(order)], shape)
