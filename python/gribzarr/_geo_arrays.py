"""Applying plans and turning winds: at once in memory, and otherwise lazily, with or without Dask."""

# Dask's and xarray's indexing functions have no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from xarray.backends import BackendArray
from xarray.core import indexing

from gribzarr import _core
from gribzarr._geo_frames import Variable
from gribzarr._geo_plans import Plan, float_type

# The most source values that are held at once, unless one field has more.
BATCH = 1 << 24


def sample(
    variable: Variable, dims: tuple[Hashable, ...], plan: Plan, sizes: dict[Hashable, int]
) -> Variable:
    """`variable` with its `dims` replaced, through `plan`, by `sizes`."""
    leading = tuple(dim for dim in variable.dims if dim not in dims)
    result_dims, shape = (*leading, *sizes), tuple(sizes.values())
    axes = variable.get_axis_num(dims)
    if variable.chunks is not None:
        return xr.Variable(result_dims, _sample_chunks(variable.data, axes, plan, shape))
    if variable._in_memory:
        return xr.Variable(result_dims, _apply(_to_end(variable.values, axes), plan, len(axes), shape))
    return xr.Variable(result_dims, _lazy(Sampled(variable._data, axes, plan, shape)))


def turn(x: Variable, y: Variable, turns: Variable) -> tuple[Variable, Variable]:
    """The eastward and northward components. `turns` are complex, over some of the dimensions."""
    angles = turns.set_dims(x.dims).values
    east: Any
    north: Any
    if x.chunks is not None or y.chunks is not None:
        import dask.array as da

        axes = tuple(range(x.ndim))
        inputs = [part for array in (x.data, y.data, angles) for part in (da.asarray(array), axes)]
        meta = np.empty((0,) * (x.ndim + 1), float_type(x.dtype, y.dtype))
        east, north = da.blockwise(_turn, (-1, *axes), *inputs, new_axes={-1: 2}, meta=meta)
    elif x._in_memory and y._in_memory:
        east, north = _turn(x.values, y.values, angles)
    else:
        winds = Winds(x._data, y._data, angles)
        east, north = (_lazy(Component(winds, number)) for number in range(2))
    return xr.Variable(x.dims, east), xr.Variable(x.dims, north)


def _lazy(array: BackendArray) -> Any:
    """Wraps an array as xarray does one from a file."""
    lazy: Any = indexing.LazilyIndexedArray(array)
    return indexing.MemoryCachedArray(indexing.CopyOnWriteArray(lazy))


def _to_end(array: Any, axes: tuple[int, ...]) -> Any:
    return array.transpose(*(axis for axis in range(array.ndim) if axis not in axes), *axes)


def _apply(values: NDArray[Any], plan: Plan, rank: int, shape: tuple[int, ...]) -> NDArray[Any]:
    """Replaces the last `rank` axes by `shape`."""
    out = np.empty(values.shape[: values.ndim - rank] + shape, float_type(values.dtype))
    plan.apply(np.ascontiguousarray(values, out.dtype), out)
    return out


def _sample_chunks(array: Any, axes: tuple[int, ...], plan: Plan, shape: tuple[int, ...]) -> Any:
    import dask.array as da
    from dask.base import tokenize
    from dask.delayed import delayed

    name = f"interpolate-{tokenize(array.name, axes, plan.token, shape)}"
    chunks = (
        *(sizes for axis, sizes in enumerate(array.chunks) if axis not in axes),
        *((size,) for size in shape),
    )
    meta = np.empty((0,) * len(chunks), float_type(array.dtype))
    # Dask pushes slices into a read, but not lists of points. For an array as opened, go to what it reads.
    key = f"original-{array.name}"
    opened = array.dask.layers[key].get(key) if key in array.dask.layers else None
    if isinstance(opened, indexing.ImplicitToExplicitIndexingAdapter):
        lazy = indexing.LazilyIndexedArray(Sampled(opened.array, axes, plan, shape))
        adapter = indexing.ImplicitToExplicitIndexingAdapter(lazy, indexing.OuterIndexer)
        return da.from_array(adapter, chunks, name=name, meta=meta)
    box, plan = plan.in_box
    sides = dict(zip(axes, box, strict=True))
    fields = _to_end(array[tuple(sides.get(axis, slice(None)) for axis in range(array.ndim))], axes)
    leading = tuple(range(array.ndim - len(axes)))
    spatial = tuple(range(len(leading), array.ndim))
    new_axes = dict(enumerate(shape, array.ndim))
    # As a key of its own, the plan travels once to each worker.
    shared = delayed(plan, name=f"plan-{name}", traverse=False)
    return da.blockwise(
        _apply, (*leading, *new_axes), fields, (*leading, *spatial), shared, None,
        rank=len(axes), shape=shape, new_axes=new_axes, concatenate=True, name=name, meta=meta,
    )  # fmt: skip


def _read(array: Any, key: indexing.ExplicitIndexer) -> NDArray[Any]:
    """Indexes a lazy array. Unlike xarray, this does not broadcast a vectorised key to the result's size."""
    array = indexing.as_indexable(array)
    if isinstance(key, indexing.VectorizedIndexer):
        while isinstance(array, indexing.MemoryCachedArray | indexing.CopyOnWriteArray):
            array = array.array
        if isinstance(array, indexing.LazilyIndexedArray):
            outer, ones = iter(key.tuple), (1,) * key.tuple[0].ndim
            inner = (
                np.full(ones, part) if isinstance(part, int) else np.arange(size)[part][next(outer)]
                for part, size in zip(array.key.tuple, array.array.shape, strict=True)
            )
            key = indexing.VectorizedIndexer(tuple(inner))
            return np.asarray(indexing.LazilyVectorizedIndexedArray(array.array, key).get_duck_array())
    return np.asarray(indexing.apply_indexer(array, key))


class Sampled(BackendArray):
    """A plan's result, which reads of each field only what its selected targets need."""

    def __init__(self, source: Any, axes: tuple[int, ...], plan: Plan, targets: tuple[int, ...]) -> None:
        self.source, self.axes, self.plan, self.targets = source, axes, plan, targets
        self.leading = tuple(axis for axis in range(len(source.shape)) if axis not in axes)
        self.shape = (*(source.shape[axis] for axis in self.leading), *targets)
        self.dtype = float_type(source.dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.OUTER, self._outer
        )

    def _outer(self, key: tuple[Any, ...]) -> NDArray[Any]:
        picks = [np.arange(size)[part] for part, size in zip(key, self.shape, strict=True)]
        out = np.empty([pick.size for pick in picks], self.dtype)
        lists, rank, plan = [np.atleast_1d(pick) for pick in picks], len(self.leading), self.plan
        if out.size:
            if not all(map(np.array_equal, lists[rank:], map(np.arange, self.targets))):
                plan = plan.take(np.ravel_multi_index(np.ix_(*lists[rank:]), self.targets).ravel())
            self._fill(out.reshape(*out.shape[:rank], -1), lists[:rank], *plan.reading)
        return out.reshape([pick.size for pick in picks if pick.ndim])

    def _fill(
        self, out: NDArray[Any], fields: list[NDArray[np.intp]], part: tuple[Any, ...], plan: Plan
    ) -> None:
        points, counts = math.prod(plan.shape), out.shape[:-1]
        if points == 0:
            out.fill(np.nan)
        elif math.prod(counts) == 1 or math.prod(counts) * points <= BATCH:
            plan.apply(np.ascontiguousarray(self._values(fields, part), self.dtype), out)
        else:
            axis = next(axis for axis, count in enumerate(counts) if count > 1)
            step = max(1, BATCH // (math.prod(counts[axis + 1 :]) * points))
            for batch in (slice(start, start + step) for start in range(0, counts[axis], step)):
                some = [*fields[:axis], fields[axis][batch], *fields[axis + 1 :]]
                self._fill(out[(slice(None),) * axis + (batch,)], some, part, plan)

    def _values(self, fields: list[NDArray[np.intp]], part: tuple[Any, ...]) -> Any:
        """A box or a list of points from each of these fields, with the points last."""
        order = np.argsort([*self.leading, *self.axes])
        if isinstance(part[0], slice):
            key = [*map(as_slice, fields), *part]
            return _to_end(
                _read(self.source, indexing.OuterIndexer(tuple(key[at] for at in order))), self.axes
            )
        *key, points = np.ix_(*fields, part[0])
        key += [indices.reshape(points.shape) for indices in part]
        return _read(self.source, indexing.VectorizedIndexer(tuple(key[at] for at in order)))


def as_slice(indices: NDArray[Any]) -> Any:
    """Consecutive indices as a slice, which every reader and Dask take quickly."""
    start = int(indices[0]) if indices.size else 0
    is_run = np.array_equal(indices, np.arange(start, start + indices.size))
    return slice(start, start + indices.size) if is_run else indices.astype(np.intp)


def _turn(x: NDArray[Any], y: NDArray[Any], turns: NDArray[np.complex64]) -> NDArray[Any]:
    """Both components along a new first axis. `turns` broadcasts against the others."""
    out = np.empty((2, *x.shape), float_type(x.dtype, y.dtype))
    first = next((axis for axis, size in enumerate(turns.shape) if size != 1), x.ndim)
    pairs = np.ascontiguousarray(np.broadcast_to(turns.reshape(turns.shape[first:]), x.shape[first:]))
    _core.turn(
        np.ascontiguousarray(x, out.dtype), np.ascontiguousarray(y, out.dtype), pairs.view(np.float32), out
    )
    return out


class Winds:
    """Two lazy components. Computing one gives the other, which waits in case it is asked for next."""

    def __init__(self, x: Any, y: Any, turns: NDArray[np.complex64]) -> None:
        self.x, self.y, self.turns = x, y, turns
        self.waiting: dict[int, tuple[indexing.ExplicitIndexer, NDArray[Any]]] = {}

    def component(self, number: int, key: indexing.ExplicitIndexer) -> NDArray[Any]:
        """The eastward component for 0, and the northward for 1."""
        known, values = self.waiting.pop(number, (None, np.empty(0)))
        if (
            known is not None
            and type(known) is type(key)
            and all(map(np.array_equal, known.tuple, key.tuple))
        ):
            return values
        parts = (
            part if size != 1 else _first(part)
            for part, size in zip(key.tuple, self.turns.shape, strict=True)
        )
        both = _turn(_read(self.x, key), _read(self.y, key), _read(self.turns, type(key)(tuple(parts))))
        self.waiting[1 - number] = key, both[1 - number, ...]
        return both[number, ...]


def _first(part: Any) -> Any:
    """An index like `part` for an axis that is broadcast."""
    if isinstance(part, np.ndarray):
        return np.zeros((1,) * part.ndim, np.intp)
    return slice(None) if isinstance(part, slice) else 0


class Component(BackendArray):
    """One of `Winds`."""

    def __init__(self, winds: Winds, number: int) -> None:
        self.winds, self.number = winds, number
        self.shape, self.dtype = winds.x.shape, float_type(winds.x.dtype, winds.y.dtype)

    def __getitem__(self, key: indexing.ExplicitIndexer) -> Any:
        return self.winds.component(self.number, key)
