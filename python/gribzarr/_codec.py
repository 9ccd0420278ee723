"""The Zarr v3 codec, whose chunk is one GRIB field."""

from __future__ import annotations

import functools
import json
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn, Self

from zarr.abc.codec import ArrayBytesCodec, ArrayBytesCodecPartialDecodeMixin
from zarr.core.buffer import BufferPrototype, cpu, gpu

from gribzarr import _core
from gribzarr._indexing import Read, take
from gribzarr._threads import off_loop
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    from collections.abc import Iterable

    from zarr.abc.store import ByteGetter
    from zarr.core.array_spec import ArraySpec
    from zarr.core.buffer import Buffer, NDBuffer
    from zarr.core.common import JSON

# Headers are parsed on the host, wherever the values are to go.
_HOST = BufferPrototype(cpu.Buffer, cpu.NDBuffer)
_FEW_VALUES = 1 << 15


@functools.lru_cache(maxsize=256)
def _decoder(configuration: str) -> _core.Decoder:
    return _core.Decoder(configuration)


def _own_chunk(getter: Any) -> tuple[_core.Reader, str] | None:
    """The reader and key behind a chunk, if its store is one of ours."""
    store = getattr(getter, "store", None)
    reader = getattr(getattr(store, "fs", store), "_reader", None)
    return (reader, getter.path) if isinstance(reader, _core.Reader) else None


def _on(spec: ArraySpec, getter: Any = None) -> tuple[str | None, bool]:
    """The device that the store names, if any, and whether zarr wants its buffers on a GPU."""
    store = getattr(getter, "store", None)
    device = getattr(getattr(store, "fs", store), "_device", None)
    return device, issubclass(spec.prototype.nd_buffer, gpu.NDBuffer)


def _select(read: Read, selection: Any, spec: ArraySpec) -> NDBuffer:
    key = selection if isinstance(selection, tuple) else (selection,)
    key += (slice(None),) * (spec.ndim - len(key))
    can_pair = spec.ndim >= 2 and spec.shape[-2] > 1
    return spec.prototype.nd_buffer.from_numpy_array(take(read, key, can_pair))


@dataclass(frozen=True, init=False)
class GribzarrCodec(ArrayBytesCodec, ArrayBytesCodecPartialDecodeMixin):
    """Decodes GRIB messages, whole or in part. `docs/codec.md` gives its configuration."""

    is_fixed_size = False
    configuration: str
    """As JSON, so that the codec can be compared and hashed."""

    def __init__(self, **configuration: JSON) -> None:
        object.__setattr__(self, "configuration", json.dumps(configuration, sort_keys=True))
        _decoder(self.configuration)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, JSON]:
        return {"name": "gribzarr", "configuration": json.loads(self.configuration)}

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: ArraySpec) -> NoReturn:
        raise NotImplementedError("the size of a GRIB message depends on its values")

    async def _decode_message(self, chunk: Buffer, selection: Any, spec: ArraySpec) -> NDBuffer:
        message, dtype = chunk.as_numpy_array(), spec.dtype.to_native_dtype().name
        read = functools.partial(
            _decoder(self.configuration).decode, message, spec.shape, dtype, on=_on(spec)
        )
        is_quick = math.prod(spec.shape) <= _FEW_VALUES
        return await off_loop(lambda: _select(read, selection, spec), is_quick)

    async def _decode_single(self, chunk_data: Buffer, chunk_spec: ArraySpec) -> NDBuffer:
        return await self._decode_message(chunk_data, (), chunk_spec)

    async def decode_partial(
        self, batch_info: Iterable[tuple[ByteGetter, Any, ArraySpec]]
    ) -> Iterable[NDBuffer | None]:
        batch = list(batch_info)
        # zarr's batches hold one chunk by default, and a task of its own would cost more than a small field.
        if len(batch) == 1:
            return [await self._decode_partial_single(*batch[0])]
        return await super().decode_partial(batch)

    async def _decode_partial_single(
        self, byte_getter: ByteGetter, selection: Any, chunk_spec: ArraySpec
    ) -> NDBuffer | None:
        if (own := _own_chunk(byte_getter)) is None:
            chunk = await byte_getter.get(_HOST)
            return None if chunk is None else await self._decode_message(chunk, selection, chunk_spec)
        # Our own store need not hand over a whole message: Rust fetches only what the selection needs.
        reader, key = own
        read = functools.partial(reader.read_chunk, key, on=_on(chunk_spec, byte_getter))
        return await off_loop(
            lambda: _select(read, selection, chunk_spec) if reader.contains(key) else None,
            reader.is_quick(key, selection),
        )

    async def _encode_single(self, chunk_data: NDBuffer, chunk_spec: ArraySpec) -> NoReturn:
        raise UsageError(
            "the gribzarr codec only reads; write an ordinary store with ds.drop_encoding().to_zarr(...)"
        )
