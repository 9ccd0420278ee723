"""The `gribzarr://` protocol, by which zarr and xarray find a collection with no import."""

from __future__ import annotations

import sys
from typing import Any

from fsspec.asyn import AsyncFileSystem

from gribzarr import _core
from gribzarr._open import PROTOCOL, Collection, choose_device, open_reader
from gribzarr._store import GribzarrStore
from gribzarr._threads import off_loop
from gribzarr.errors import NotFoundError, SourceChangedError, UsageError

_FSSPEC_OPTIONS = ("asynchronous", "loop", "batch_size", "skip_instance_cache")


class GribzarrFileSystem(AsyncFileSystem):  # type: ignore[misc]
    """The keys of one collection's Zarr store. The whole URL names the collection.

    Its options are those of `gribzarr.index`; any others are for remote storage.
    """

    protocol = "gribzarr"
    root_marker = ""
    # Each opening should see the index's newest version.
    cachable = False

    def __init__(self, sources: Collection, **options: Any) -> None:
        super().__init__(**{name: options.pop(name) for name in _FSSPEC_OPTIONS if name in options})
        if "target_protocol" in options:
            raise UsageError(
                'fsspec cuts a URL at "::", so a gribzarr:// URL cannot have that in its path; open the path '
                'with gribzarr.open_store(path) or with engine="gribzarr"'
            )
        self._device = choose_device(sources, options.pop("device", None))
        storage = {name: options.pop(name) for name in list(options) if name not in _core.OPTION_NAMES}
        if storage:
            options["storage_options"] = storage | options.get("storage_options", {})
        self._reader = open_reader(sources, options)
        if "xarray" in sys.modules:
            from gribzarr._private import name_dask_arrays_by_version

            name_dask_arrays_by_version()

    @staticmethod
    def _get_kwargs_from_urls(path: str) -> dict[str, Any]:
        return {"sources": path}

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return "" if path.startswith(PROTOCOL) else path.strip("/")

    def __reduce__(self) -> tuple[Any, ...]:
        # A worker must read this version, not open the newest.
        return _revive, (GribzarrStore(self._reader, self._device), self.asynchronous)

    def __dask_tokenize__(self) -> str:
        return self._reader.token()

    async def _cat_file(self, path: str, start: int | None = None, end: int | None = None, **_: Any) -> bytes:
        key = self._strip_protocol(path)
        try:
            value = await off_loop(lambda: self._reader.get(key), self._reader.is_quick(key))
        except NotFoundError as error:
            # zarr would take it for an absent chunk, and read NaN.
            raise SourceChangedError(str(error)) from None
        if value is None:
            raise FileNotFoundError(path)
        return value[start:end]

    async def _info(self, path: str, **_: Any) -> dict[str, Any]:
        key = self._strip_protocol(path)
        if await off_loop(lambda: self._reader.contains(key), self._reader.is_quick(key)):
            return {"name": key, "type": "file", "size": None}
        if await off_loop(lambda: self._reader.children(key)):
            return {"name": key, "type": "directory", "size": 0}
        raise FileNotFoundError(path)

    async def _ls(self, path: str, detail: bool = True, **_: Any) -> list[Any]:
        folder = self._strip_protocol(path)
        names = await off_loop(lambda: self._reader.children(folder))
        keys = [f"{folder}/{name}".lstrip("/") for name in names] or [(await self._info(path))["name"]]
        if not detail:
            return keys
        kinds = await off_loop(
            lambda: ["file" if self._reader.contains(key) else "directory" for key in keys]
        )
        return [{"name": key, "type": kind, "size": None} for key, kind in zip(keys, kinds, strict=True)]


def _revive(store: GribzarrStore, asynchronous: bool) -> GribzarrFileSystem:
    return GribzarrFileSystem(store, asynchronous=asynchronous)
