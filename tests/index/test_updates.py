"""Indexing again: new, late, changed and removed files, and writers that fail or race."""

import os
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr
from conftest import open_by_engine
from fixtures import command, forecast, message, ramp, reference, write
from numpy.testing import assert_array_equal

import gribzarr


@pytest.fixture
def grib(tmp_path):
    return forecast(tmp_path / "grib")


@pytest.fixture
def index(tmp_path, grib):
    gribzarr.index(grib, tmp_path / "index")
    return tmp_path / "index"


def assert_equals_a_fresh_scan(index, grib):
    xr.testing.assert_equal(open_by_engine(index), open_by_engine(grib))


def test_only_new_and_changed_files_are_scanned(grib, index):
    forecast(grib, runs=[12], steps=[0])
    write(grib / "t00.f000.grib2", message(5))
    assert gribzarr.index(grib, index).changes == {"added": 1, "changed": 1, "unchanged": 5, "removed": 0}
    assert_equals_a_fresh_scan(index, grib)


def test_no_change_writes_nothing(grib, index):
    before = {path: path.stat().st_mtime_ns for path in index.iterdir()}
    assert gribzarr.index(grib, index).changes["unchanged"] == 6
    assert {path: path.stat().st_mtime_ns for path in index.iterdir()} == before


def test_files_in_any_order_one_at_a_time(tmp_path):
    grib = forecast(tmp_path / "grib", runs=range(0, 60, 6), steps=(0, 3, 6, 9))
    for path in np.random.default_rng(5).permutation(sorted(grib.iterdir())):
        gribzarr.index(path, tmp_path / "index")
    assert_equals_a_fresh_scan(tmp_path / "index", grib)


def test_file_that_is_still_growing(tmp_path):
    whole = message(1) + message(2, step=3)
    path = write(tmp_path / "a", whole[:-30])
    with pytest.warns(gribzarr.GribzarrWarning):
        gribzarr.index(path, tmp_path / "index")
    early = open_by_engine(tmp_path / "index")
    write(path, whole)
    assert_array_equal(early.t.squeeze(), ramp(1))
    assert gribzarr.index(path, tmp_path / "index").problems == []
    assert_equals_a_fresh_scan(tmp_path / "index", path)


def test_removal_is_explicit(grib, index):
    for path in grib.glob("t00*"):
        path.unlink()
    assert len(gribzarr.index(grib, index).fields()) == 12
    command("index", "--remove", grib / "t00*", "-o", index)
    assert_equals_a_fresh_scan(index, grib)
    assert "no such file to remove" in command("index", "--remove", grib / "t00*", "-o", index).stderr


def test_removing_one_side_of_a_clash_ends_it(tmp_path):
    first, second = write(tmp_path / "a", message(1)), write(tmp_path / "b", message(2))
    with pytest.warns(gribzarr.GribzarrWarning, match="same key"):
        gribzarr.index([first, second], tmp_path / "index")
    assert gribzarr.index([], tmp_path / "index", remove=first).problems == []
    assert_equals_a_fresh_scan(tmp_path / "index", second)


def test_update_never_renames_a_variable(tmp_path):
    gribzarr.index(write(tmp_path / "a", message(1, typeOfLevel="surface")), tmp_path / "index")
    gribzarr.index(write(tmp_path / "b", message(2)), tmp_path / "index")
    ds = open_by_engine(tmp_path / "index")
    assert_array_equal(ds.t_surface.squeeze(), ramp(1))
    assert_array_equal(ds.t.squeeze(), ramp(2))


def test_index_keeps_its_options(tmp_path, grib):
    gribzarr.index(grib, tmp_path / "index", levels=[500], time_axis="valid")
    gribzarr.index(forecast(grib, runs=[12]), tmp_path / "index")
    assert open_by_engine(tmp_path / "index").t.shape == (7, 1, 5, 8)
    with pytest.raises(gribzarr.UsageError, match=r"other filters.*--rescan"):
        gribzarr.index(grib, tmp_path / "index", levels=[850])


def test_open_dataset_keeps_its_own_version(open_dataset, grib, index):
    expected, ds = open_by_engine(index).t.values, open_dataset(index)
    gribzarr.index(forecast(grib, runs=[3], levels=[700]), index, remove=grib / "t06.f000.grib2")
    assert_array_equal(ds.t, expected)
    assert open_dataset(index).t.shape == (3, 3, 3, 5, 8)


def test_second_writers_lose_nothing(tmp_path, grib, index):
    folders = [forecast(tmp_path / str(run), runs=[run]) for run in range(12, 48, 6)]
    with ThreadPoolExecutor(len(folders)) as pool:
        list(pool.map(lambda folder: gribzarr.index(folder, index), folders))
    assert_equals_a_fresh_scan(index, [grib, *folders])


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on file size")
def test_full_disk_leaves_the_old_index(grib, index):
    import resource

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))

    expected = open_by_engine(index).load()
    done = command("index", forecast(grib, runs=[12]), "-o", index, check=False, preexec_fn=fill_disk)
    assert "cannot write the index" in done.stderr
    xr.testing.assert_identical(open_by_engine(index), expected)


KILLED_WRITER = """
import os, sys, time, gribzarr
from concurrent.futures import ThreadPoolExecutor

class Slow(ThreadPoolExecutor):
    def submit(self, *task):
        time.sleep(0.1)
        return super().submit(*task)

gribzarr.set_threads(2)
gribzarr.index(sys.argv[1], sys.argv[2], executor=Slow())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_killed_first_run_resumes(tmp_path):
    template, count = bytearray(message()), 2000
    for number in range(count):
        template[28:32] = (2000 + number // 12).to_bytes(2) + bytes([number % 12 + 1, 1])
        write(tmp_path / f"grib/{number:04}", template)
    writer = subprocess.Popen([sys.executable, "-c", KILLED_WRITER, tmp_path / "grib", tmp_path / "index"])
    while not (tmp_path / "index/gribzarr.json").exists() and writer.poll() is None:
        time.sleep(0.01)
    os.kill(writer.pid, signal.SIGKILL)
    writer.wait()
    kept = open_by_engine(tmp_path / "index").sizes["time"]
    assert 0 < kept < count
    changes = gribzarr.index(tmp_path / "grib", tmp_path / "index").changes
    assert (changes["unchanged"], changes["added"]) == (kept, count - kept)
    assert_equals_a_fresh_scan(tmp_path / "index", tmp_path / "grib")


@pytest.mark.parametrize("kept", ["a.grib2", "z.grib2"])
def test_a_renamed_file_is_read_under_its_new_name(kept, tmp_path):
    download = write(tmp_path / "grib/m", message(7))
    gribzarr.index(download.parent, tmp_path / "index")
    download.rename(download.with_name(kept))
    gribzarr.index(download.parent, tmp_path / "index")
    assert_array_equal(open_by_engine(tmp_path / "index").t.squeeze(), ramp(7))
    command("convert", tmp_path / "index", tmp_path / "copy.zarr")
    assert_array_equal(xr.open_zarr(tmp_path / "copy.zarr").t.squeeze(), ramp(7))


def test_an_index_that_moved_alone_can_be_updated(tmp_path, grib, index):
    (tmp_path / "elsewhere").mkdir()
    moved = index.rename(tmp_path / "elsewhere/index")
    files = sorted(map(str, grib.iterdir()))
    assert sorted(set(gribzarr.index(moved).fields().source)) == files
    write(files[0], message(7))
    updated = gribzarr.index(grib, moved)
    assert updated.changes == {"added": 0, "changed": 1, "unchanged": 5, "removed": 0}
    assert sorted(set(updated.fields().source)) == files
    assert_array_equal(open_by_engine(moved).t.sel(isobaricInhPa=500)[0, 0], ramp(7))


def test_many_files_are_removed_in_one_rewrite(tmp_path):
    names = ["a1", "a[1]", *(f"b{number}" for number in range(40))]
    paths = [write(tmp_path / "grib" / name, message(step=step)) for step, name in enumerate(names)]
    gribzarr.index(paths, tmp_path / "index")
    before = len(os.listdir(tmp_path / "index"))
    assert list(gribzarr.index([], tmp_path / "index", remove=paths[1:]).fields().source) == [str(paths[0])]
    assert len(os.listdir(tmp_path / "index")) < 2 * before


def test_an_index_among_the_sources_is_refused_unless_it_is_the_output(grib, index):
    with pytest.raises(gribzarr.UsageError, match="this is an index"):
        open_by_engine([grib, index])
    assert gribzarr.index([grib, index], index).changes["added"] == 0


def test_seek_points_do_not_outlive_their_bitmap(tmp_path):
    values = np.random.default_rng(0).uniform(0, 1, (400, 400))
    values[:100] = np.nan
    path = write(tmp_path / "a", message(values))
    gribzarr.index(path, tmp_path / "index", seek_points=True)
    write(path, message(values[::-1]))
    os.utime(path, (0, 0))
    point = open_by_engine(tmp_path / "index").t[..., 250, 7].item()
    assert point == reference(path.read_bytes()).reshape(400, 400)[250, 7]


def test_dask_tells_the_versions_of_a_store_apart(tmp_path):
    write(tmp_path / "grib/a", message(1), message(1, step=1, level=850))
    old = xr.open_zarr(gribzarr.open_store(gribzarr.index(tmp_path / "grib", tmp_path / "index")))
    write(tmp_path / "grib/late", message(2, step=1))
    new = xr.open_zarr(gribzarr.open_store(gribzarr.index(tmp_path / "grib", tmp_path / "index")))
    both = xr.concat([old.t, new.t], "version").sel(isobaricInhPa=500)
    assert_array_equal(both[:, 0, 1, 0, 0], [np.nan, 2])


def test_files_that_were_away_while_a_moved_index_was_updated_come_back(tmp_path, grib, index):
    expected = open_by_engine(index).t.load()
    (tmp_path / "elsewhere").mkdir()
    moved, away = index.rename(tmp_path / "elsewhere/index"), grib.rename(tmp_path / "away")
    gribzarr.index(write(tmp_path / "new", message(7, dataDate=20260102)), moved)
    away.rename(grib)
    assert_array_equal(open_by_engine(moved).t[:2], expected)
    (grib / "t00.f000.grib2").unlink()
    assert gribzarr.index([], moved, remove=grib / "t00.f000.grib2").changes["removed"] == 1
