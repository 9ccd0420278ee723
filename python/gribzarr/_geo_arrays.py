"""Applying samplers and pointwise functions: at once in memory, or else lazily, with or without Dask."""

# Dask's functions have no annotations.
# mypy: allow-untyped-calls

from __future__ import annotations

import math
from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xarray.backends import BackendArray

from gribzarr import _core, _private
from gribzarr._core import Frame, Sampler
from gribzarr._private import ExplicitIndexer, LazilyIndexedArray, OuterIndexer, Variable, VectorizedIndexer

# The most source values that are held at once, unless one field has more.
BATCH = 1 << 24
sampler_for = lru_cache(maxsize=8)(Sampler)


def sample(variable: Variable, dims: tuple[Hashable, ...], source: Frame, targets: Frame, method: str) -> Any:
    """The values at `targets` of a variable whose `dims` are at `source`. The targets' axes come last."""
    method, circle = _core.blending(variable.attrs, method)
    sampler, axes = sampler_for(source, targets, method), variable.get_axis_num(dims)
    if (lazy := _private.lazy_data(variable)) is not None:
        return _private.lazy(Sampled(lazy, axes, sampler, circle))
    if variable.chunks is None:
        return _apply(_to_end(variable.values, axes), sampler, circle)
    import dask.array as da
    from dask.base import tokenize
    from dask.delayed import delayed

    array, leading = variable.data, [axis for axis in range(variable.ndim) if axis not in axes]
    name = f"interpolate-{tokenize(array.name, axes, hash(source), hash(targets), method, circle)}"
    # Dask pushes slices into a read, but not lists of points. For an array as opened, go to what it reads.
    if (opened := _private.behind_dask(array)) is not None:
        chunks = (*(array.chunks[axis] for axis in leading), *((size,) for size in targets.shape))
        return _private.through_dask(LazilyIndexedArray(Sampled(opened, axes, sampler, circle)), chunks, name)
    box, sampler = sampler.narrowed(False)
    sides = dict(zip(axes, box, strict=True))
    fields = _to_end(array[tuple(sides.get(axis, slice(None)) for axis in range(array.ndim))], axes)
    new_axes = dict(enumerate(targets.shape, array.ndim))
    meta = np.empty((0,) * (len(leading) + len(new_axes)), np.result_type(array.dtype, np.float32))
    # As a key of its own, the sampler travels once to each worker.
    shared = delayed(sampler, name=f"sampler-{name}", traverse=False)
    return da.blockwise(
        _apply, (*leading, *new_axes), fields, (*leading, *axes), shared, None,
        circle=circle, new_axes=new_axes, concatenate=True, name=name, meta=meta,
    )  # fmt: skip


def _to_end(array: Any, axes: tuple[int, ...]) -> Any:
    return array.transpose(*(axis for axis in range(array.ndim) if axis not in axes), *axes)


def _apply(values: NDArray[Any], sampler: Sampler, circle: float | None) -> NDArray[Any]:
    leading = values.shape[: values.ndim - len(sampler.shape)]
    out = np.empty((*leading, *sampler.targets), np.result_type(values.dtype, np.float32))
    sampler.apply(np.ascontiguousarray(values, out.dtype), circle, out)
    return out


class Sampled(BackendArray):
    """A sampler's result, which reads of each field only what its selected targets need."""

    def __init__(self, source: Any, axes: tuple[int, ...], sampler: Sampler, circle: float | None) -> None:
        self.source, self.axes, self.sampler, self.circle = source, axes, sampler, circle
        self.leading = [axis for axis in range(len(source.shape)) if axis not in axes]
        self.shape = (*(source.shape[axis] for axis in self.leading), *sampler.targets)
        self.dtype = np.result_type(source.dtype, np.float32)

    def __getitem__(self, key: ExplicitIndexer) -> Any:
        return _private.by_outer_indexing(key, self.shape, self._outer)

    def _outer(self, key: tuple[Any, ...]) -> NDArray[Any]:
        picks = [np.arange(size)[part] for part, size in zip(key, self.shape, strict=True)]
        lists, rank = [np.atleast_1d(pick) for pick in picks], len(self.leading)
        out = np.empty([pick.size for pick in picks], self.dtype)
        if out.size:
            self._fill(out, lists[:rank], *self.sampler.take(lists[rank:]).narrowed(True))
        return out.reshape([pick.size for pick in picks if pick.ndim])

    def _fill(self, out: NDArray[Any], fields: list[Any], part: list[Any], sampler: Sampler) -> None:
        points, counts = math.prod(sampler.shape), out.shape[: len(fields)]
        if points == 0:
            out.fill(np.nan)
        elif math.prod(counts) == 1 or math.prod(counts) * points <= BATCH:
            sampler.apply(np.ascontiguousarray(self._values(fields, part), self.dtype), self.circle, out)
        else:
            axis = next(axis for axis, count in enumerate(counts) if count > 1)
            step = max(1, BATCH // (math.prod(counts[axis + 1 :]) * points))
            for batch in (slice(start, start + step) for start in range(0, counts[axis], step)):
                some = [*fields[:axis], fields[axis][batch], *fields[axis + 1 :]]
                self._fill(out[(slice(None),) * axis + (batch,)], some, part, sampler)

    def _values(self, fields: list[Any], part: list[Any]) -> Any:
        """A box or a list of points from each of these fields, with the points last."""
        order = np.argsort([*self.leading, *self.axes])
        if isinstance(part[0], slice):
            key: list[Any] = [*map(_core.indexer, fields), *part]
            return _to_end(
                _private.read(self.source, OuterIndexer(tuple(key[at] for at in order))), self.axes
            )
        *key, points = np.ix_(*fields, part[0])
        key += [indices.reshape(points.shape) for indices in part]
        return _private.read(self.source, VectorizedIndexer(tuple(key[at] for at in order)))


def pointwise(function: Callable[..., Any], inputs: list[Variable], *fixed: NDArray[Any]) -> list[Any]:
    """The results of a function that gives one for each of `inputs`. `fixed` arrays broadcast to those."""
    dtype = np.result_type(*(it.dtype for it in inputs), np.float32)
    if any(it.chunks is not None for it in inputs):
        import dask.array as da

        axes = tuple(range(inputs[0].ndim))
        pairs = [part for it in (*(it.data for it in inputs), *fixed) for part in (da.asarray(it), axes)]
        meta = np.empty((0,) * (len(axes) + 1), dtype)
        return list(da.blockwise(function, (-1, *axes), *pairs, new_axes={-1: len(inputs)}, meta=meta))
    if all(_private.lazy_data(it) is None for it in inputs):
        return list(function(*(it.values for it in inputs), *fixed))
    arrays = [it.values if (lazy := _private.lazy_data(it)) is None else lazy for it in inputs]
    waiting: dict[int, Any] = {}
    results = (
        Pointwise(function, [*arrays, *fixed], dtype, number, waiting) for number in range(len(inputs))
    )
    return [_private.lazy(result) for result in results]


class Pointwise(BackendArray):
    """One of a function's results. The others come with it, and wait in case they are asked for next."""

    def __init__(self, function: Any, arrays: list[Any], dtype: Any, number: int, waiting: Any) -> None:
        self.function, self.arrays, self.number, self.waiting = function, arrays, number, waiting
        self.shape, self.dtype = arrays[0].shape, dtype

    def __getitem__(self, key: ExplicitIndexer) -> Any:
        known, values = self.waiting.pop(self.number, (None, None))
        if type(known) is type(key) and all(map(np.array_equal, known.tuple, key.tuple)):
            return values
        results = self.function(*(_private.read(it, self._broadcast(key, it.shape)) for it in self.arrays))
        others = (number for number in range(len(results)) if number != self.number)
        self.waiting.update({number: (key, results[number, ...]) for number in others})
        return results[self.number, ...]

    def _broadcast(self, key: ExplicitIndexer, shape: tuple[int, ...]) -> ExplicitIndexer:
        """The key for an array that may have length 1 where the result has more."""
        parts = list(key.tuple)
        for axis, part in enumerate(parts):
            if shape[axis] != self.shape[axis]:
                first = np.zeros((1,) * part.ndim, np.intp) if isinstance(part, np.ndarray) else 0
                parts[axis] = slice(None) if isinstance(part, slice) else first
        return type(key)(tuple(parts))


def turn(x: NDArray[Any], y: NDArray[Any], turns: NDArray[np.complex64]) -> NDArray[Any]:
    """The eastward and northward components. `turns` broadcasts against the others."""
    out = np.empty((2, *x.shape), np.result_type(x.dtype, y.dtype, np.float32))
    first = next((axis for axis, size in enumerate(turns.shape) if size != 1), x.ndim)
    pairs = np.ascontiguousarray(np.broadcast_to(turns.reshape(turns.shape[first:]), x.shape[first:]))
    x, y = (np.ascontiguousarray(it, out.dtype) for it in (x, y))
    _core.turn(x, y, pairs.view(np.float32), out)
    return out


def relabel(edges: tuple[float, ...], longitudes: NDArray[Any]) -> NDArray[Any]:
    """Longitudes in the convention of a box, as a stack of one."""
    labels = np.array(longitudes, np.float64, order="C")[None]
    _core.relabel(edges, labels)
    return labels.astype(np.result_type(longitudes.dtype, np.float32), copy=False)
