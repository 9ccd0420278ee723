"""Every command, after its sources are renamed, touched or rewritten."""

import gzip
import json
import os
import urllib.request

import numpy as np
import pytest
import xarray as xr
from export_fixtures import FORMATS, open_export
from fixtures import command, message, multi_field, ramp, reference, write
from serving import serving

import gribzarr


def rewrite_unnoticed(path, content):
    """Gives a file other bytes, and the size and modification time that it had."""
    before = path.stat()
    assert len(content) == before.st_size
    path.write_bytes(content)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def convert(*arguments):
    return json.loads(command("convert", *arguments, "--json").stdout)


def assert_stale(source, output, evidence):
    done = command("convert", source, output, check=False)
    assert (done.returncode, evidence in done.stderr) == (1, True), done.stderr


@pytest.fixture
def renamed(tmp_path):
    """An index of four steps that was updated after each of its files was renamed."""
    fields = [message(step, step=step) for step in range(4)]
    write(tmp_path / "old/a", fields[0])
    write(tmp_path / "old/b", multi_field(*fields[1:3]))
    write(tmp_path / "old/c.gz", gzip.compress(fields[3]))
    gribzarr.index(tmp_path / "old", tmp_path / "index")
    (tmp_path / "old").rename(tmp_path / "new")
    gribzarr.index(tmp_path / "new", tmp_path / "index")
    return tmp_path / "index"


def assert_steps(values):
    np.testing.assert_array_equal(np.squeeze(values), [ramp(step) for step in range(4)])


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("name", FORMATS.values())
def test_an_export_follows_a_rename(renamed, tmp_path, name, check):
    pytest.importorskip("icechunk" if name.endswith("icechunk") else "fastparquet")
    assert gribzarr.export(renamed, tmp_path / name, check=check).references == 4
    assert_steps(open_export(tmp_path / name).t.values)


def test_convert_and_serve_follow_a_rename(renamed, tmp_path):
    convert(renamed, tmp_path / "out")
    assert_steps(xr.open_zarr(tmp_path / "out").t.values)
    with serving(renamed) as server:
        chunks = [urllib.request.urlopen(f"{server.url}/t/c/0/{step}/0/0/0").read() for step in range(4)]
    assert_steps(np.frombuffer(b"".join(chunks), "f4").reshape(4, 5, 8))


def test_extract_ls_and_verify_follow_a_rename(renamed, tmp_path):
    assert gribzarr.extract(renamed, tmp_path / "x.grib2") == 4
    assert_steps(xr.open_dataset(tmp_path / "x.grib2", engine="gribzarr").t.values)
    assert command("ls", renamed, "--stats", "--keys", "step").stdout.count("TMP") == 4
    command("verify", renamed, "--deep")


def test_a_file_that_has_gone_with_no_copy_fails_every_command_until_it_is_pruned(renamed, tmp_path):
    (tmp_path / "new/a").unlink()
    lines = [
        ["export", tmp_path / "e.json"],
        ["convert", tmp_path / "c", "--overwrite"],
        ["extract", "-o", tmp_path / "x"],
    ]
    for name, *rest in lines:
        done = command(name, renamed, *rest, check=False)
        assert (done.returncode, "--prune" in done.stderr) == (1, True), done.stderr
    command("index", tmp_path / "new", "-o", renamed, "--prune")
    for name, *rest in lines:
        command(name, renamed, *rest)


@pytest.mark.parametrize("selection", [{}, {"latitude": 150, "longitude": 7}])
def test_the_advice_for_an_unnoticed_rewrite_works(tmp_path, selection):
    noise = np.random.default_rng(0).integers(0, 4096, (300, 400))
    old, new = (message(noise + base, packing="grid_complex", bits=12) for base in (0, 1))
    source, index = write(tmp_path / "a", old), tmp_path / "index"
    gribzarr.index(source, index, seek_points=True)
    rewrite_unnoticed(source, new)

    def read():
        return xr.open_dataset(index, engine="gribzarr").t.isel(selection).values.squeeze()

    with pytest.raises(gribzarr.SourceChangedError, match="index it again with --rescan"):
        read()
    command("index", source, "-o", index, "--rescan")
    np.testing.assert_array_equal(read(), reference(new).reshape(noise.shape)[tuple(selection.values())])


@pytest.mark.parametrize("layout", [[], ["--chunks=latitude=2", "--shards=latitude=all"]])
def test_a_conversion_stays_current_when_its_sources_are_renamed_or_touched(tmp_path, layout):
    source = write(tmp_path / "in/a", message(1), message(np.full((5, 8), np.nan), step=1))
    line = [tmp_path / "in", tmp_path / "out", *layout]
    convert(*line)
    os.utime(source.rename(tmp_path / "in/b"), (1e9, 1e9))
    assert convert(*line)["was_complete"]
    assert convert(*line)["was_complete"]


def test_a_conversion_is_stale_once_an_indexed_source_changes(tmp_path):
    source, index, out = write(tmp_path / "a", message(1)), tmp_path / "index", tmp_path / "out"
    gribzarr.index(source, index)
    convert(index, out)
    write(source, message(2))
    assert_stale(index, out, "index it again")
    write(source, message(1), message(1, step=1))
    assert_stale(index, out, "index it again")
    source.unlink()
    assert_stale(index, out, "has gone")
    assert command("convert", index, out, "--overwrite", check=False).returncode == 1
    np.testing.assert_array_equal(xr.open_zarr(out).t.squeeze(), ramp(1))


@pytest.mark.skipif(os.name != "posix", reason="only Unix keeps a time that cannot be set back")
def test_a_conversion_is_stale_when_only_values_change(tmp_path):
    source, out = write(tmp_path / "a", message(1)), tmp_path / "out"
    convert(source, out)
    rewrite_unnoticed(source, message(ramp(1)[::-1]))
    assert_stale(source, out, "--overwrite")
    convert(source, out, "--overwrite")
    np.testing.assert_array_equal(xr.open_zarr(out).t.squeeze(), ramp(1)[::-1])


def test_a_resumed_conversion_keeps_nothing_of_a_source_that_changed(tmp_path):
    index, out = tmp_path / "index", tmp_path / "out"
    first, second = (write(tmp_path / f"in/{step}", message(step, step=step)) for step in (0, 1))
    gribzarr.index(tmp_path / "in", index)
    write(second, message(9, step=9))
    assert command("convert", index, out, "--threads=1", check=False).returncode == 1
    assert (out / "t/c/0/0").exists()
    write(first, message(ramp(0)[::-1]))
    write(second, message(1, step=1))
    convert(index, out)
    np.testing.assert_array_equal(xr.open_zarr(out).t.squeeze(), [ramp(0)[::-1], ramp(1)])


@pytest.mark.parametrize("lose", [os.remove, lambda path: os.truncate(path, 9)], ids=["deleted", "cut"])
def test_a_copy_that_has_lost_a_chunk_is_not_current(tmp_path, lose):
    source, output = write(tmp_path / "a", message(), message(step=3)), tmp_path / "out"
    convert(source, output)
    lose(output / "t/c/0/1/0/0/0")
    assert_stale(source, output, "t/c/0/1/0/0/0")
