"""Read collections of GRIB files as one Zarr store.

>>> gribzarr.index("gfs/**/*.grib2", "gfs.gribzarr")
>>> xr.open_zarr("gribzarr://gfs.gribzarr")
"""

import importlib

from gribzarr._core import __version__, instruction_set, release, set_threads, threads
from gribzarr.errors import (
    BadIndexError,
    DamagedError,
    DeniedError,
    DeviceError,
    GribzarrError,
    GribzarrWarning,
    LimitError,
    NotFoundError,
    SourceChangedError,
    StorageError,
    UnsupportedError,
    UsageError,
)

# The rest loads on first use, since NumPy, zarr and xarray take far longer to import than we do.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gribzarr._codec import GribzarrCodec
    from gribzarr._cuda import DeviceArray
    from gribzarr._decode import decode
    from gribzarr._export import ExportReport, export
    from gribzarr._extract import extract
    from gribzarr._foreign import register_foreign_codecs
    from gribzarr._geo import at, crop, earth_winds, regrid
    from gribzarr._index import Index, Problem, index
    from gribzarr._keys import keys
    from gribzarr._store import GribzarrStore, open_store

_MODULES = {
    "DeviceArray": "_cuda",
    "ExportReport": "_export",
    "GribzarrCodec": "_codec",
    "GribzarrStore": "_store",
    "Index": "_index",
    "Problem": "_index",
    "at": "_geo",
    "crop": "_geo",
    "decode": "_decode",
    "earth_winds": "_geo",
    "export": "_export",
    "extract": "_extract",
    "index": "_index",
    "keys": "_keys",
    "open_store": "_store",
    "register_foreign_codecs": "_foreign",
    "regrid": "_geo",
}

__all__ = [
    "BadIndexError",
    "DamagedError",
    "DeniedError",
    "DeviceArray",
    "DeviceError",
    "ExportReport",
    "GribzarrCodec",
    "GribzarrError",
    "GribzarrStore",
    "GribzarrWarning",
    "Index",
    "LimitError",
    "NotFoundError",
    "Problem",
    "SourceChangedError",
    "StorageError",
    "UnsupportedError",
    "UsageError",
    "__version__",
    "at",
    "crop",
    "decode",
    "earth_winds",
    "export",
    "extract",
    "index",
    "instruction_set",
    "keys",
    "open_store",
    "register_foreign_codecs",
    "regrid",
    "release",
    "set_threads",
    "threads",
]

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module 'gribzarr' has no attribute {name!r}")
        globals()[name] = getattr(importlib.import_module(f"gribzarr.{_MODULES[name]}"), name)
        return globals()[name]


def __dir__() -> list[str]:
    return [*__all__, "errors"]
