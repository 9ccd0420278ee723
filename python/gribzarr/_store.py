"""A collection as a read-only Zarr store."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Iterable
from typing import TYPE_CHECKING, NoReturn

from zarr.abc.store import ByteRequest, OffsetByteRequest, RangeByteRequest, Store

from gribzarr._open import Collection, Opened, choose_device, open_reader
from gribzarr._options import (
    Duration,
    FloatType,
    Locations,
    Pattern,
    StorageOptions,
    Terms,
    TimeAxis,
    options_among,
)
from gribzarr._threads import off_loop
from gribzarr.errors import UsageError

if TYPE_CHECKING:
    from zarr.core.buffer import Buffer, BufferPrototype

    from gribzarr._core import Reader

METADATA = "zarr.json"


def _cut(value: bytes, request: ByteRequest | None) -> bytes:
    if request is None:
        return value
    if isinstance(request, RangeByteRequest):
        return value[request.start : request.end]
    if isinstance(request, OffsetByteRequest):
        return value[request.offset :]
    return value[max(len(value) - request.suffix, 0) :]


def _refuse() -> NoReturn:
    raise UsageError('a gribzarr store is read-only and does not support writing; open it with mode="r"')


class GribzarrStore(Store, Opened):
    """A read-only Zarr v3 store whose chunks are GRIB messages. `open_store` makes one."""

    supports_writes = False
    supports_deletes = False
    supports_listing = True

    def __init__(self, reader: Reader, device: str | None = None) -> None:
        super().__init__(read_only=True)
        self._reader = reader
        self._device = device

    def __eq__(self, other: object) -> bool:
        return isinstance(other, GribzarrStore) and self._reader.token() == other._reader.token()

    def __hash__(self) -> int:
        return hash(self._reader.token())

    def __dask_tokenize__(self) -> str:
        return self._reader.token()

    def __repr__(self) -> str:
        return f"GribzarrStore({self._reader.location or 'in memory'})"

    def close(self) -> None:
        """Let go of open files and connections. A later read opens them again."""
        self._reader.close()
        super().close()

    def with_read_only(self, read_only: bool = False) -> GribzarrStore:
        return GribzarrStore(self._reader, self._device) if read_only else _refuse()

    async def get(
        self, key: str, prototype: BufferPrototype, byte_range: ByteRequest | None = None
    ) -> Buffer | None:
        value = await off_loop(lambda: self._reader.get(key), self._reader.is_quick(key))
        return None if value is None else prototype.buffer.from_bytes(_cut(value, byte_range))

    async def get_partial_values(
        self, prototype: BufferPrototype, key_ranges: Iterable[tuple[str, ByteRequest | None]]
    ) -> list[Buffer | None]:
        return await asyncio.gather(*(self.get(key, prototype, request) for key, request in key_ranges))

    async def exists(self, key: str) -> bool:
        return await off_loop(lambda: self._reader.contains(key), self._reader.is_quick(key))

    async def set(self, key: str, value: Buffer) -> None:
        _refuse()

    async def delete(self, key: str) -> None:
        _refuse()

    def list(self) -> AsyncIterator[str]:
        return self.list_prefix("")

    async def list_prefix(self, prefix: str) -> AsyncIterator[str]:
        if METADATA.startswith(prefix):
            yield METADATA
        for name in self._reader.names():
            if name.startswith(prefix) or prefix.startswith(f"{name}/"):
                for key in await asyncio.to_thread(self._reader.keys, name):
                    if key.startswith(prefix):
                        yield key

    async def list_dir(self, prefix: str) -> AsyncIterator[str]:
        for name in await off_loop(lambda: self._reader.children(prefix)):
            yield name


def open_store(
    sources: Collection,
    *,
    device: str | None = None,
    variables: Terms | None = None,
    levels: Terms | None = None,
    steps: Terms | None = None,
    members: Terms | None = None,
    times: Terms | None = None,
    match: Pattern | None = None,
    time_axis: TimeAxis | None = None,
    round_time: Duration | None = None,
    full_names: bool | None = None,
    dtype: FloatType | None = None,
    mask_sentinels: bool | None = None,
    tables: Locations | None = None,
    exclude: str | Iterable[str] | None = None,
    strict: bool | None = None,
    seek_points: bool | None = None,
    storage_options: StorageOptions | None = None,
    allow: Locations | None = None,
) -> GribzarrStore:
    """Open an index as a Zarr store, or else index GRIB files, folders, globs and URLs in memory.

    `device` is "cpu", "cuda" or "cuda:N". The other keywords are those of `gribzarr.index`.

    >>> xr.open_zarr(gribzarr.open_store("era5/", time_axis="valid"))
    """
    device = choose_device(sources, device)
    return GribzarrStore(open_reader(sources, options_among(locals())), device)
