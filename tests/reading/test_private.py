"""What `gribzarr._private` assumes of xarray and Dask, and the names that it gives Dask's arrays."""

import os
import re
from pathlib import Path

import dask
import numpy as np
import pytest
import xarray as xr
from fixtures import message, write

import gribzarr
from gribzarr import _private

OPENERS = {
    "url": lambda source: xr.open_zarr(f"gribzarr://{source}"),
    "url, inline": lambda source: xr.open_dataset(
        f"gribzarr://{source}", engine="zarr", chunks={}, inline_array=True
    ),
    "url, tree": lambda source: xr.open_datatree(f"gribzarr://{source}", engine="zarr", chunks={}).dataset,
    "url, later": lambda source: xr.open_zarr(f"gribzarr://{source}", chunks=None).chunk(),
    "store": lambda source: xr.open_zarr(gribzarr.open_store(source)),
    "engine": lambda source: xr.open_dataset(source, engine="gribzarr", chunks={}),
    "engine, inline": lambda source: xr.open_dataset(source, engine="gribzarr", chunks={}, inline_array=True),
    "engine, list": lambda source: xr.open_dataset([source], engine="gribzarr", chunks={}),
    "engine, tree": lambda source: xr.open_datatree(source, engine="gribzarr", chunks={}).dataset,
    "engine, later": lambda source: xr.open_dataset(source, engine="gribzarr").chunk(),
    "engine, many": lambda source: xr.open_mfdataset([source], engine="gribzarr"),
}


@pytest.fixture(params=OPENERS.values(), ids=OPENERS)
def open_variable(request):
    return lambda source: next(iter(request.param(source).data_vars.values()))


def test_dask_tells_two_working_folders_apart(open_variable, tmp_path, monkeypatch):
    arrays = []
    for value in (1, 5):
        (tmp_path / str(value)).mkdir()
        monkeypatch.chdir(tmp_path / str(value))
        gribzarr.index(write(Path("a"), message(np.full((3, 4), value))), "index")
        os.utime("index", (1e9, 1e9))
        arrays.append(open_variable("index"))
    assert (arrays[1] - arrays[0]).mean().compute() == 4


@pytest.mark.parametrize("source", ["index", "grib"])
def test_dask_tells_two_versions_apart(open_variable, source, tmp_path):
    (tmp_path / "grib").mkdir()
    arrays = []
    for value in (1, 7):
        os.utime(write(tmp_path / "grib/a", message(np.full((3, 4), value))), (value, value))
        gribzarr.index(tmp_path / "grib", tmp_path / "index")
        os.utime(tmp_path / source, (1e9, 1e9))
        arrays.append(open_variable(str(tmp_path / source)).persist())
    assert (arrays[1] - arrays[0]).mean().compute() == 6


@pytest.mark.parametrize("way", ["url", "store", "engine"])
def test_one_version_keeps_one_name(way, tmp_path):
    gribzarr.index(write(tmp_path / "a", message()), tmp_path / "index")
    first, second = (next(iter(OPENERS[way](str(tmp_path / "index")).values())) for _ in range(2))
    assert first.data.name == second.data.name


def test_other_plugins_and_other_stores_are_left_alone(tmp_path):
    xr.Dataset({"a": ("x", [1.0, 2.0])}).to_netcdf(tmp_path / "a.nc")
    seen = []
    with dask.config.set(array_plugins=[seen.append]):
        before = xr.open_dataset(tmp_path / "a.nc", chunks={}).a.data.name
        seen.clear()
        OPENERS["engine"](write(tmp_path / "a", message()))
        assert seen
        assert xr.open_dataset(tmp_path / "a.nc", chunks={}).a.data.name == before


def test_the_lazy_array_is_found_until_it_is_changed(open_dataset, tmp_path):
    path = write(tmp_path / "a", message(np.arange(12).reshape(3, 4)))
    (unread,) = (it.variable for it in open_dataset(path).values())
    (chunked,) = (it.data for it in open_dataset(path, chunks={}).values())
    leading = (np.zeros(1, int),) * (unread.ndim - 2)
    points = _private.VectorizedIndexer((*leading, np.array([0, 2]), np.array([1, 3])))
    for array in (_private.lazy_data(unread), _private.behind_dask(chunked)):
        assert _private.read(array, points).tolist() == [1, 11]
        assert _private.through_dask(array, chunked.chunks, "again").sum().compute() == 66
    assert _private.behind_dask(chunked + 1) is None
    assert _private.lazy_data(unread.load()) is None


def test_no_other_module_uses_a_private_name():
    private = re.compile(
        r"xarray\.(core|conventions|namedarray)|xr\.(core|conventions)|\._in_memory|\._data\b|\.layers\b"
    )
    modules = Path(gribzarr.__file__).parent.glob("*.py")
    assert [path.name for path in modules if private.search(path.read_text("utf-8"))] == ["_private.py"]
