"""The three ways of opening, and what xarray and zarr then do with the dataset."""

import asyncio
import json
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
import xarray as xr
import zarr
from conftest import open_by_engine, open_by_store, open_by_url
from fixtures import forecast, forecast_value, message, multi_field, ramp, reference, write
from numpy.testing import assert_allclose, assert_array_equal
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest
from zarr.core.buffer import default_buffer_prototype
from zarr.storage import WrapperStore

import gribzarr

RUNS, STEPS, LEVELS = (0, 6), (0, 3, 6), (850, 500)
EXPECTED = np.array(
    [[[ramp(forecast_value(run, step, level)) for level in LEVELS] for step in STEPS] for run in RUNS], "f4"
)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    folder = tmp_path_factory.mktemp("opening")
    gribzarr.index(forecast(folder / "grib"), folder / "t.gribzarr")
    return folder / "t.gribzarr"


def python(code, *arguments):
    line = [sys.executable, "-W", "error::UserWarning", "-c", code, *map(str, arguments)]
    return subprocess.run(line, capture_output=True, encoding="utf-8", check=True).stdout.strip()


@pytest.mark.parametrize("chunks", [None, {}])
def test_values_with_and_without_dask(open_dataset, index, chunks):
    with warnings.catch_warnings(action="error"):
        ds = open_dataset(index, chunks=chunks)
        assert (ds.t.chunks is None) == (chunks is None)
        assert_array_equal(ds.t, EXPECTED, strict=True)


def test_engine_chunks_hold_many_fields_and_decode_only_those_selected(tmp_path):
    sound = message(ramp(0, (40, 40)), packing="grid_png")
    corrupt = message(ramp(1, (40, 40)), packing="grid_png", step=3)
    path = write(tmp_path / "a", sound, corrupt[:-60] + bytes(40) + corrupt[-20:])
    with warnings.catch_warnings(action="error"):
        assert open_by_engine(path, chunks={"step": 1}).t.data.npartitions == 2
    t = open_by_engine(path, chunks={}).t
    assert t.data.npartitions == 1
    assert_array_equal(t.isel(step=0).values.ravel(), reference(sound))
    with pytest.raises(gribzarr.DamagedError):
        t.load()


def test_every_way_gives_one_dataset(index):
    first = open_by_url(index).load()
    for other in (open_by_store(index), open_by_engine(index), open_by_engine(index.parent / "grib")):
        xr.testing.assert_identical(other.load(), first)


def test_url_needs_no_import(index):
    code = "import sys, xarray; print(xarray.open_zarr('gribzarr://' + sys.argv[1]).t.mean().values)"
    assert float(python(code, index)) == pytest.approx(EXPECTED.mean())


def test_relative_url(index, monkeypatch):
    monkeypatch.chdir(index.parent / "grib")
    for source in ("../t.gribzarr", "./*.grib2", "../t.gribzarr/"):
        assert_array_equal(open_by_url(source).t, EXPECTED)


def test_import_loads_no_heavy_library():
    assert python("import sys, gribzarr; print({'numpy', 'zarr', 'xarray'} & set(sys.modules))") == "set()"


def test_opening_reads_no_field_data(open_dataset, tmp_path):
    gribzarr.index(forecast(tmp_path / "grib"), tmp_path / "index")
    (tmp_path / "grib").rename(tmp_path / "elsewhere")
    assert open_dataset(tmp_path / "index").latitude.values[0] == 50


def test_index_object_opens_with_other_options(index):
    opened = gribzarr.index(index)
    assert_array_equal(open_by_engine(opened).t, EXPECTED)
    assert open_by_store(opened, levels=500, dtype="f8").t.shape == (2, 3, 1, 5, 8)


def test_engine_recognises_an_index(index, tmp_path):
    (tmp_path / "any name").symlink_to(index)
    for path in (index, tmp_path / "any name"):
        assert_array_equal(xr.open_dataset(path).t, EXPECTED)


def test_datatree_and_mfdataset(index):
    assert_array_equal(xr.open_datatree(index, engine="gribzarr").t, EXPECTED)
    assert_array_equal(xr.open_datatree(f"gribzarr://{index}", engine="zarr").t, EXPECTED)
    files = sorted((index.parent / "grib").iterdir())
    joined = xr.open_mfdataset(
        files, engine="gribzarr", data_vars="minimal", coords="minimal", compat="equals"
    )
    assert_array_equal(joined.t, EXPECTED)


def test_float64_on_request(open_dataset, tmp_path):
    encoded = message(np.random.default_rng(1).normal(280, 5, (5, 8)), decimalScaleFactor=3)
    values = open_dataset(write(tmp_path / "a", encoded), dtype="float64").t.values
    assert values.dtype == "f8"
    assert_allclose(values.ravel(), reference(encoded, "f8"), rtol=1e-15)


def along(dimension, indices):
    return xr.DataArray(indices, dims=dimension)


@pytest.mark.parametrize(
    "selection",
    [
        {"latitude": 3, "longitude": -1},
        {"time": 1, "step": 2, "isobaricInhPa": 0, "latitude": 0, "longitude": 0},
        {"step": slice(None, None, -1), "longitude": slice(6, 0, -2)},
        {"step": [2, 0, 2], "latitude": [4, 1]},
        {"time": 0, "latitude": [4, 1], "longitude": [7, 7, 0]},
        {"latitude": slice(2, 2)},
        {"step": []},
        {"longitude": np.arange(8) % 3 == 0},
        {"latitude": along("p", [4, 0, 4]), "longitude": along("p", [1, 7, 1])},
        {"step": along("p", [2, 0, 1]), "longitude": along("p", [1, 7, 1])},
        {name: along("p", np.arange(20) % size) for name, size in [("time", 2), ("step", 3), ("latitude", 5)]}
        | {"isobaricInhPa": along("p", np.arange(20) // 10), "longitude": along("p", np.arange(20) % 8)},
    ],
)
def test_selection_equals_that_of_loaded_values(open_dataset, index, selection):
    expected = open_by_engine(index).t.load().isel(selection)
    xr.testing.assert_equal(open_dataset(index).t.isel(selection).load(), expected)


def test_lazy_transpose(open_dataset, index):
    assert_array_equal(open_dataset(index).t.transpose().values, EXPECTED.T)


@pytest.mark.parametrize("wrap", [lambda store: store, WrapperStore], ids=["own", "wrapped"])
def test_zarr_selections(index, wrap):
    array = zarr.open_group(wrap(gribzarr.open_store(index)), mode="r")["t"]
    assert_array_equal(array[:], EXPECTED)
    assert array[1, 2, 0, 3, 4] == EXPECTED[1, 2, 0, 3, 4]
    assert_array_equal(array.oindex[0, [2, 0], :, [4, 0], 1::3], EXPECTED[0][[2, 0]][:, :, [4, 0], 1::3])
    assert_array_equal(array.oindex[:, 1, 0, :, [5, 2]], EXPECTED[:, 1, 0][..., [5, 2]])
    assert_array_equal(array.vindex[EXPECTED % 7 < 1], EXPECTED[EXPECTED % 7 < 1])


def test_large_fields_are_decoded_off_the_event_loop(tmp_path, monkeypatch):
    threads, take = [], gribzarr._codec.take
    monkeypatch.setattr(
        "gribzarr._codec.take", lambda *it: threads.append(threading.current_thread()) or take(*it)
    )
    encoded = message(ramp(0, (300, 400)))
    assert_array_equal(open_by_store(write(tmp_path / "a", encoded)).t.values.ravel(), reference(encoded))
    assert [thread.name.split("_")[0] for thread in threads] == ["gribzarr"]


def test_store_is_a_read_only_zarr_store(tmp_path):
    first, second = message(1), message(2, step=3, level=850)
    store, prototype = gribzarr.open_store(write(tmp_path / "a", first, second)), default_buffer_prototype()

    async def check():
        keys = [key async for key in store.list()]
        assert [key for key in keys if key.startswith("t/c")] == ["t/c/0/1/0/0/0", "t/c/0/0/1/0/0"]
        assert all([await store.exists(key) for key in keys])
        assert [name async for name in store.list_dir("t")] == ["c", "zarr.json"]
        for absent in ("t/c/0/0/0/0/0", "t/c/9/0/0/0/0", "t/c/0", "nothing/zarr.json", ".zgroup", ""):
            assert await store.get(absent, prototype) is None
        requests = [None, RangeByteRequest(1, 4), OffsetByteRequest(9), SuffixByteRequest(4)]
        values = await store.get_partial_values(prototype, [("t/c/0/0/1/0/0", it) for it in requests])
        assert [value.to_bytes() for value in values] == [first, b"RIB", first[9:], b"7777"]
        root = json.loads((await store.get("zarr.json", prototype)).to_bytes())
        assert "t" in root["consolidated_metadata"]["metadata"]
        with pytest.raises(ValueError, match="read-only"):
            await store.delete("zarr.json")

    asyncio.run(check())
    with pytest.raises(ValueError, match="only reads"):
        zarr.open_group(store, mode="r")["t"][:] = 0


def test_arrays_can_be_found_by_listing(index):
    for store in (gribzarr.open_store(index), f"gribzarr://{index}"):
        assert_array_equal(xr.open_zarr(store, consolidated=False).t, EXPECTED)


@pytest.mark.parametrize("chunks", [None, {}])
def test_netcdf_copy_is_equal(open_dataset, index, tmp_path, chunks):
    ds = open_dataset(index, chunks=chunks)
    ds.to_netcdf(tmp_path / "copy.nc")
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "copy.nc"), ds)


@pytest.mark.parametrize("chunks", [None, {}])
def test_zarr_copy_needs_no_codec(open_dataset, index, tmp_path, chunks):
    ds = open_dataset(index, chunks=chunks)
    if open_dataset is not open_by_engine:
        with pytest.raises(gribzarr.UsageError, match=r"drop_encoding\(\)"):
            ds.to_zarr(tmp_path / "refused", consolidated=False)
        ds = ds.drop_encoding()
    ds.to_zarr(tmp_path / "copy", consolidated=False)
    assert '"gribzarr"' not in (tmp_path / "copy/t/zarr.json").read_text()
    xr.testing.assert_equal(xr.open_zarr(tmp_path / "copy", consolidated=False), ds)


def test_decode_takes_any_buffer_and_fills_out():
    encoded = message(np.where(ramp(0) > 0.5, np.nan, ramp(3)))
    expected = reference(encoded).reshape(5, 8)
    for buffer in (encoded, bytearray(encoded), memoryview(encoded), np.frombuffer(encoded, "u1")):
        assert_array_equal(gribzarr.decode(buffer), expected, strict=True)
    for out in (np.empty((5, 8), "f4"), np.empty(40, "f8")):
        assert gribzarr.decode(encoded, out=out) is out
        assert_array_equal(out.reshape(5, 8), expected)


@pytest.mark.parametrize(
    "out",
    [
        np.empty((8, 5), "f4"),
        np.empty(39, "f4"),
        np.empty(40, "i4"),
        np.empty((5, 8), "f4", order="F"),
        [0] * 40,
    ],
)
def test_decode_refuses_an_unfit_out(out):
    with pytest.raises(gribzarr.UsageError):
        gribzarr.decode(message(), out=out)


def test_decode_asks_which_field():
    both = multi_field(message(1), message(2, level=850))
    with pytest.raises(gribzarr.UsageError, match="2 fields"):
        gribzarr.decode(both)
    assert_array_equal(gribzarr.decode(both, field=1), ramp(2))


def test_mfdataset_keeps_apart_files_of_other_kinds_of_field(tmp_path):
    rain = {"paramId": 228228, "stepRange": "0-6"}
    files = [
        write(tmp_path / "a", message(1, typeOfLevel="tropopause")),
        write(tmp_path / "b", message(2, typeOfLevel="surface", step=6), message(3, **rain)),
    ]
    options = {
        "full_names": True,
        "drop_variables": "window_start",
        "join": "outer",
        "compat": "no_conflicts",
    }
    joined = xr.open_mfdataset(files, engine="gribzarr", **options)
    assert_array_equal(joined.t_tropopause[0, :, 0, 0], [1, np.nan])
    assert_array_equal(joined.t_surface[0, :, 0, 0], [np.nan, 2])
