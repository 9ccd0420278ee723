import itertools
import json
import pickle
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from export_fixtures import scanned
from fixtures import message, multi_field, ramp, write
from zarr.core.buffer import cpu

import gribzarr

HOLED = np.where(ramp(0) < 0.1, np.nan, ramp(270))


def around(first, last, step=45.0, north=50.0, south=46.0, mode=0, edition=2):
    keys = {"iDirectionIncrementInDegrees": step, "scanningMode": mode}
    keys |= {"longitudeOfFirstGridPointInDegrees": first, "longitudeOfLastGridPointInDegrees": last}
    keys |= {"latitudeOfFirstGridPointInDegrees": north, "latitudeOfLastGridPointInDegrees": south}
    return message(HOLED, edition=edition, **keys)


def projected(template, mode=64, **keys):
    keys = {"gridDefinitionTemplateNumber": template, "shapeOfTheEarth": 6, "Nx": 8, "Ny": 5, **keys}
    keys |= {"latitudeOfFirstGridPointInDegrees": 40.0, "longitudeOfFirstGridPointInDegrees": 200.0}
    keys |= {"DxInMetres": 90_000, "DyInMetres": 90_000, "scanningMode": mode, "numberOfDataPoints": 40}
    return message(HOLED, **keys)


CONE = {"LoVInDegrees": 190.0, "LaDInDegrees": 38.5, "Latin1InDegrees": 38.5, "Latin2InDegrees": 38.5}
GRIDS = {
    "global": lambda: around(0.0, 315.0),
    "global, south first": lambda: around(10.0, 325.0, north=46.0, south=50.0, mode=64),
    "global from 180": lambda: around(180.0, 135.0),
    "global, edition 1": lambda: around(0.0, 315.0, edition=1),
    "global from -180, edition 1": lambda: around(-180.0, 135.0, edition=1),
    "across 0": lambda: around(357.0, 4.0, step=1.0),
    "across 0, edition 1": lambda: around(-3.0, 4.0, step=1.0, edition=1),
    "westward": lambda: scanned(HOLED, 128),
    "alternating": lambda: scanned(HOLED, 80),
    "by columns": lambda: scanned(HOLED, 96),
    "several fields": lambda: multi_field(message(1), message(2)),
    "lambert": lambda: projected(30, **CONE),
    "lambert, alternating": lambda: projected(30, mode=80, **CONE),
    "polar": lambda: projected(20, LaDInDegrees=60.0, orientationOfTheGridInDegrees=190.0),
}


@pytest.fixture
def take_over(monkeypatch):
    """The explicit call, undone after the test."""
    monkeypatch.setitem(numcodecs.registry.codec_registry, "grib", None)
    with zarr.config.set({"codecs.gribberish": "gribberish.zarr.codec.GribberishCodec"}):
        yield gribzarr.register_foreign_codecs


def published(encoded, shape, name, **configuration):
    """Opens a Zarr v3 array of one chunk."""
    metadata = zarr.create_array({}, shape=shape, chunks=shape, dtype="f8").metadata.to_dict()
    metadata["codecs"] = [{"name": name, "configuration": configuration}]
    keys = {"zarr.json": json.dumps(metadata).encode(), "c" + "/0" * len(shape): encoded}
    return zarr.open_array({key: cpu.Buffer.from_bytes(value) for key, value in keys.items()}, mode="r")


def is_ours(codec):
    return type(codec).__module__.startswith("gribzarr")


@pytest.mark.parametrize("grid", GRIDS)
def test_gribberish_chunks_read_as_gribberish_reads_them(grid, take_over):
    pytest.importorskip("gribberish")
    encoded, has_axes = GRIDS[grid](), not grid.startswith(("lambert", "polar"))
    shapes = {
        "t": (1, 5, 8),
        "latitude": (5,) if has_axes else (5, 8),
        "longitude": (8,) if has_axes else (5, 8),
    }

    def open_all():
        return {
            (var, adjust, up): published(
                encoded, shapes[var], "gribberish", var=var, adjust_longitude_range=adjust, north_up=up
            )
            for var, adjust, up in itertools.product(shapes, [False, True], [False, True])
        }

    theirs = open_all()
    take_over("gribberish")
    for case, ours in open_all().items():
        assert (is_ours(ours.serializer), is_ours(theirs[case].serializer)) == (True, False)
        np.testing.assert_allclose(ours[...], theirs[case][...], atol=1e-6, err_msg=str(case))


@pytest.mark.parametrize("grid", [*GRIDS, "rotated"])
def test_kerchunk_chunks_read_as_kerchunk_reads_them(grid, take_over):
    theirs = pytest.importorskip("kerchunk.codecs").GRIBCodec
    pole = {"latitudeOfSouthernPoleInDegrees": -40.0, "longitudeOfSouthernPoleInDegrees": 340.0}
    encoded = message(HOLED, gridType="rotated_ll", **pole) if grid == "rotated" else GRIDS[grid]()
    take_over("grib")
    for var, dtype in itertools.product(["t", "latitude", "longitude"], [None, "float64"]):
        ours = numcodecs.get_codec({"id": "grib", "var": var, "dtype": dtype})
        found, expected = ours.decode(encoded), theirs(var, dtype).decode(encoded)
        assert (is_ours(ours), found.dtype) == (True, expected.dtype)
        np.testing.assert_allclose(found, expected, atol=1e-4 if var != "t" else 0, err_msg=var)
        in_v3 = published(encoded, (5, 8), "grib", var=var, dtype=dtype)
        np.testing.assert_allclose(in_v3[...].ravel(), expected, atol=1e-4, err_msg=var)


def test_a_store_made_by_kerchunk(tmp_path, take_over):
    pytest.importorskip("cfgrib")
    grib2 = pytest.importorskip("kerchunk.grib2")
    (refs,) = grib2.scan_grib(str(write(tmp_path / "a.grib", GRIDS["lambert"]())), inline_threshold=0)
    numcodecs.register_codec(grib2.GRIBCodec)
    theirs = xr.open_dataset(refs, engine="kerchunk").load()
    take_over()
    ours = pickle.loads(pickle.dumps(xr.open_dataset(refs, engine="kerchunk")))
    assert is_ours(ours.t.encoding["filters"][0])
    xr.testing.assert_allclose(ours, theirs)
    np.testing.assert_array_equal(ours.t, HOLED)


@pytest.mark.parametrize("grid", ["global, south first", "lambert"])
def test_a_store_made_by_gribberish(tmp_path, grid, take_over):
    parsers = pytest.importorskip("gribberish.virtualizarr")
    from obspec_utils.registry import ObjectStoreRegistry
    from obstore.store import LocalStore

    parser = parsers.GribberishParser(adjust_longitude_range=True, north_up=True, collapse_groups=True)
    store = parser(
        write(tmp_path / "a.grib", GRIDS[grid]()).as_uri(), ObjectStoreRegistry({"file://": LocalStore()})
    )
    theirs = xr.open_zarr(store, consolidated=False, chunks=None).load()
    take_over()
    ours = xr.open_zarr(store, consolidated=False, chunks=None)
    assert [is_ours(variable.encoding["serializer"]) for variable in ours.values()] == [True]
    xr.testing.assert_allclose(ours, theirs)


def test_the_names_are_taken_only_by_the_call_and_then_kept():
    pytest.importorskip("gribberish")
    pytest.importorskip("kerchunk")
    script = """
import importlib.metadata, numcodecs, zarr, gribzarr, gribzarr._foreign
def owners():
    codecs = zarr.registry.get_codec_class("gribberish"), numcodecs.get_codec({"id": "grib", "var": "t"})
    print(*(codec.__module__.split(".")[0] for codec in codecs))
print(*{entry.name for entry in importlib.metadata.distribution("gribzarr").entry_points})
%s
import gribberish.zarr, kerchunk.codecs
owners()
"""
    for call, owners in [
        ("", "gribberish kerchunk"),
        ("gribzarr.register_foreign_codecs()", "gribzarr gribzarr"),
    ]:
        printed = subprocess.check_output([sys.executable, "-c", script % call], encoding="utf-8")
        assert printed.splitlines() == ["gribzarr", owners]


def test_an_unknown_name_is_refused():
    with pytest.raises(gribzarr.UsageError, match="gribberish"):
        gribzarr.register_foreign_codecs("gribscan")
