"""Reading every file again, and the options that only indexing can apply."""

import os
import shutil
from pathlib import Path

import pytest
import xarray as xr
from conftest import open_by_engine
from fixtures import command, write
from updating import Meanwhile, field, once, update, values

import gribzarr

FORMAT_1 = Path(__file__).parents[1] / "released/format-1"


@pytest.fixture(autouse=True)
def indexed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    gribzarr.index([write("grib/0", field(0)), write("grib/1", field(1))], "index", time_axis="valid")


@pytest.mark.parametrize("sources", [[], ["grib"], ["grib/1"], ["index"]])
def test_a_file_rewritten_with_its_size_and_time(sources):
    before = os.stat("grib/0")
    os.utime(write("grib/0", field(0, 7)), ns=(before.st_atime_ns, before.st_mtime_ns))
    with pytest.raises(gribzarr.SourceChangedError, match="--rescan"):
        values("index")
    assert "2 changed" in command("index", *sources, "--rescan", "-o", "index").stdout
    assert values("index") == {"t": [7, 1]}
    assert "valid_time" in open_by_engine("index").dims


def test_a_rescanned_index_of_format_1_equals_a_fresh_one():
    shutil.copytree(FORMAT_1, "release")
    old = open_by_engine("release/index")
    assert update("release/index", rescan=True) == {"changed": 3}
    xr.testing.assert_identical(open_by_engine("release/index"), open_by_engine("release/grib"))
    assert old.load().t.count() > 0


def test_a_rescan_that_fails_changes_nothing():
    root = Path("index/gribzarr.json").read_bytes()
    with pytest.raises(ZeroDivisionError):
        gribzarr.index([], "index", rescan=True, executor=Meanwhile(after=lambda task: 1 / (1 - task)))
    assert Path("index/gribzarr.json").read_bytes() == root


@pytest.mark.parametrize("is_during", [False, True])
def test_a_rescan_keeps_files_that_are_away(is_during):
    def take_away():
        os.rename("grib/1", "away")

    scanner = Meanwhile(once(take_away)) if is_during else take_away()
    index = gribzarr.index([], "index", rescan=True, executor=scanner)
    assert len(index.deferred if is_during else index.gone) == 1
    os.rename("away", "grib/1")
    assert values("index") == {"t": [1, 1]}
    assert update("grib", "index") == {"changed": 1, "unchanged": 1}
    take_away()
    assert len(gribzarr.index([], "index", rescan=True, prune=True).fields()) == 1


def test_a_repeat_that_is_away_does_not_become_a_clash():
    gribzarr.index(write("repacked", field(0, packing="grid_ieee")), "index")
    os.unlink("repacked")
    assert gribzarr.index([], "index", rescan=True).problems == []


def table(name):
    return write(f"{name}.csv", f"discipline,category,number,name\n0,0,0,{name}\n".encode())


def test_tables_on_opening_are_those_of_the_index_or_are_refused():
    with pytest.raises(gribzarr.UsageError, match="--rescan"):
        open_by_engine("index", tables=[table("warmth")])
    gribzarr.index([], "index", tables=["warmth.csv"], rescan=True)
    assert list(open_by_engine("index", tables=[shutil.copy("warmth.csv", "copy.csv")])) == ["warmth"]
    with pytest.raises(gribzarr.UsageError, match="--rescan"):
        open_by_engine("index", tables=[table("heat")])


def test_a_rescan_may_change_the_filters():
    gribzarr.index([], "index", rescan=True, times="2026-01-01T01:00")
    assert values("index") == {"t": [1]}


@pytest.mark.parametrize("winner", ["feed", "rescan"])
def test_a_feed_takes_the_filters_of_a_rescan_beside_it(winner):
    def feed(**options):
        gribzarr.index(write("live", field(2), field(2, level=850)), "index", **options)

    def rescan(**options):
        gribzarr.index([], "index", rescan=True, levels=500, **options)

    first, second = (feed, rescan) if winner == "feed" else (rescan, feed)
    second(executor=Meanwhile(once(first)))
    assert values("index") == {"t": [1, 1, 1]}


@pytest.mark.parametrize("option", ["--rescan", "--prune"])
def test_opening_never_writes(option):
    assert command("info", "index", option, check=False).returncode == 2
