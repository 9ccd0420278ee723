"""Each peer's way to one lazy array of (time, level, rows, columns) over a temperature archive."""

from collections.abc import Callable
from pathlib import Path

import icechunk
import xarray as xr
from gribberish.virtualizarr import GribberishParser
from kerchunk.combine import MultiZarrToZarr
from kerchunk.grib2 import scan_grib
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from virtualizarr import open_virtual_dataset

Opener = Callable[[dict[str, int] | None], xr.DataArray]
"""Opens the array afresh, with these Dask chunks."""


def only_variable(dataset: xr.Dataset) -> xr.DataArray:
    (array,) = dataset.data_vars.values()
    return array.squeeze([name for name in array.dims[1:] if array.sizes[name] == 1])


def gribberish(paths: list[Path]) -> Opener:
    """References from gribberish's VirtualiZarr parser, in an Icechunk repository."""
    registry, parser = ObjectStoreRegistry({"file://": LocalStore()}), GribberishParser(collapse_groups=True)
    parts = [open_virtual_dataset(path.as_uri(), registry=registry, parser=parser) for path in paths]
    joined = xr.concat(
        parts, "time", data_vars="minimal", coords="minimal", compat="override", join="override"
    )
    prefix, config = f"{paths[0].parent.as_uri()}/", icechunk.RepositoryConfig.default()
    files = icechunk.local_filesystem_store(str(paths[0].parent))
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, files))
    repository = icechunk.Repository.create(
        icechunk.in_memory_storage(),
        config,
        authorize_virtual_chunk_access={prefix: icechunk.credentials.LocalFileSystemAccess},
    )
    session = repository.writable_session("main")
    joined.vz.to_icechunk(session.store)
    session.commit("references")
    store = repository.readonly_session("main").store
    return lambda chunks: only_variable(xr.open_zarr(store, consolidated=False, chunks=chunks))


def cfgrib(paths: list[Path]) -> Opener:
    """cfgrib over the files joined into one, which is its fastest form, with its index kept."""
    joined = paths[0].parent.with_name(f"{paths[0].parent.name}-{len(paths)}.grib2")
    if not joined.exists():
        with joined.open("wb") as file:
            file.writelines(path.read_bytes() for path in paths)

    def open_array(chunks: dict[str, int] | None) -> xr.DataArray:
        by_field = None if chunks is None else {"time": 1}
        return only_variable(xr.open_dataset(joined, engine="cfgrib", chunks=by_field))

    return open_array


def kerchunk(paths: list[Path]) -> Opener:
    scanned = [references for path in paths for references in scan_grib(str(path))]
    grid = ["latitude", "longitude"]
    joined = MultiZarrToZarr(scanned, concat_dims=["time", "isobaricInhPa"], identical_dims=grid).translate()
    return lambda chunks: only_variable(xr.open_dataset(joined, engine="kerchunk", chunks=chunks))


PEERS = {"gribberish": gribberish, "cfgrib": cfgrib, "kerchunk": kerchunk}
