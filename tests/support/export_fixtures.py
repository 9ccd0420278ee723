"""A collection with every form of chunk, and the ways to open its exports."""

import bz2
import gzip

import numpy as np
import pytest
import xarray as xr
from fixtures import COLUMNS, ROWS, message, multi_field, ramp, write

FORMATS = {"kerchunk-json": "out.json", "kerchunk-parquet": "out.parquet", "icechunk": "out.icechunk"}


def scanned(values, mode, **keys):
    """A message on the usual grid that stores `values`, given north first, in a scanning mode."""
    stored = values[:: -1 if mode & 64 else 1, :: -1 if mode & 128 else 1]
    stored = np.array(stored.T if mode & 32 else stored, order="C")
    if mode & 16:
        stored[1::2] = stored[1::2, ::-1].copy()
    latitudes = [50.0, 51.0 - ROWS][:: -1 if mode & 64 else 1]
    longitudes = [10.0, 9.0 + COLUMNS][:: -1 if mode & 128 else 1]
    for end, latitude, longitude in zip(("First", "Last"), latitudes, longitudes, strict=True):
        keys[f"latitudeOf{end}GridPointInDegrees"] = latitude
        keys[f"longitudeOf{end}GridPointInDegrees"] = longitude
    return message(stored.reshape(values.shape), scanningMode=mode, **keys)


def awkward(folder):
    """Writes temperature in every form, and gives the values at each level."""
    expected = {}

    def fields(levels, mode=0, holes=False, **keys):
        for level in levels:
            expected[level] = np.where(holes & (ramp(0) * 64 % 3 == 0), np.nan, ramp(level))
            yield scanned(expected[level], mode, level=level, **keys)

    write(folder / "a plain ü%20#1.grib", *fields([10]), b"padding", *fields([11]))
    write(folder / "b-several.grib", multi_field(*fields([20, 21, 22], packing="grid_complex")))
    write(folder / "c-bitmap.grib", multi_field(*fields(range(30, 38), holes=True), reuse_bitmap=True))
    write(folder / "d-alternating.grib", multi_field(*fields([40, 41], mode=80)))
    write(folder / "e-one.grib.gz", gzip.compress(b"HEADER\r\r\n" + b"".join(fields([50]))))
    write(folder / "f-one.grib.bz2", bz2.compress(*fields([51])))
    write(folder / "g-two.grib.gz", gzip.compress(b"".join(fields([60, 61]))))
    return expected


# Four fields are too far from their bitmap, and two share a compressed file.
STORED_IN_AWKWARD = 6


def assert_levels(variable, expected):
    assert sorted(variable.isobaricInhPa.values) == sorted(expected)
    for level, values in expected.items():
        np.testing.assert_array_equal(variable.sel(isobaricInhPa=level).squeeze(), values, f"level {level}")


def open_repository(path, credentials=None):
    icechunk = pytest.importorskip("icechunk")
    storage = icechunk.local_filesystem_storage(str(path))
    kinds = {"file": icechunk.credentials.LocalFileSystemAccess, "http": icechunk.credentials.HttpAccess}
    prefixes = icechunk.Repository.open(storage).config.virtual_chunk_containers
    access = {prefix: kinds.get(prefix.split(":")[0], credentials) for prefix in prefixes}
    return icechunk.Repository.open(
        storage, authorize_virtual_chunk_access=icechunk.containers_credentials(access)
    )


def open_export(path, credentials=None):
    if path.suffix == ".icechunk":
        store = open_repository(path, credentials).readonly_session("main").store
        return xr.open_zarr(store, consolidated=False, chunks=None)
    pytest.importorskip("kerchunk")
    return xr.open_dataset(str(path), engine="kerchunk", storage_options={"skip_instance_cache": True})
