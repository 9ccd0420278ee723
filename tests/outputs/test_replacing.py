"""An output replaces only what gribzarr provably wrote."""

import shutil
import signal
import subprocess
import sys
import threading

import pytest
import xarray as xr
import zarr
from fixtures import command, message, write
from servers import RangeServer

import gribzarr


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def assert_refused_and_untouched(folder, *line):
    before = contents(folder)
    assert command(*line, check=False).returncode == 2
    assert contents(folder) == before


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "a.grib2", message())


@pytest.mark.parametrize("mine", ["t/c/0/notes.txt", "t/c/README", "t/notes.txt", "mine/.gribzarr"])
def test_convert_keeps_a_file_that_was_put_in_its_output(source, tmp_path, mine):
    command("convert", source, tmp_path / "out")
    write(tmp_path / "out" / mine, b"mine")
    assert_refused_and_untouched(tmp_path, "convert", source, tmp_path / "out", "--overwrite")


@pytest.mark.parametrize("names", [["gribzarr-unfinished"], ["gribzarr-unfinished", "zarr.json"]])
def test_convert_is_not_misled_by_a_name(source, tmp_path, names):
    for name in names:
        write(tmp_path / "out" / name, b"mine")
    assert_refused_and_untouched(tmp_path, "convert", source, tmp_path / "out")


def test_convert_keeps_a_group_that_one_of_its_arrays_was_copied_into(source, tmp_path):
    command("convert", source, tmp_path / "out")
    zarr.create_group(tmp_path / "mine", attributes={"notes": "a week of work"})
    shutil.copytree(tmp_path / "out/t", tmp_path / "mine/t")
    assert_refused_and_untouched(tmp_path, "convert", source, tmp_path / "mine", "--overwrite")


def test_a_resumed_conversion_keeps_a_group_that_was_made_meanwhile(source, tmp_path):
    out = tmp_path / "out"
    command("convert", source, out)
    shutil.copy(out / "t/.gribzarr", out / "gribzarr-unfinished")
    write(out / "zarr.json", b'{"zarr_format": 3, "node_type": "group", "attributes": {"mine": 1}}')
    assert_refused_and_untouched(tmp_path, "convert", source, out)
    (out / "zarr.json").rename(out / "log.txt")
    command("convert", source, out)
    assert (out / "log.txt").exists()
    assert "t" in xr.open_zarr(out)


@pytest.mark.parametrize("mine", ["mine/refs.0.parq", "t/refs.7.parq", "t/refs.00.parq", "empty/"])
def test_an_export_keeps_what_was_put_in_an_earlier_one(source, tmp_path, mine):
    out = tmp_path / "out.parquet"
    for _ in range(2):
        gribzarr.export(source, out)
    (out / mine).mkdir() if mine.endswith("/") else write(out / mine, b"mine")
    assert_refused_and_untouched(tmp_path, "export", source, out)


@pytest.mark.parametrize("filters", [[], ["--variables", "t"]])
def test_nothing_is_written_into_the_index_that_is_read(source, tmp_path, filters):
    index = tmp_path / "index"
    gribzarr.index(source, index)
    for name, output, *flags in [
        ("extract", "gribzarr.json", "--overwrite"),
        ("export", "refs.json"),
        ("convert", "copy.zarr"),
    ]:
        assert_refused_and_untouched(tmp_path, name, index, "-o", index / output, *filters, *flags)


INTERRUPTED = """
import signal, sys, gribzarr
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    getattr(gribzarr, sys.argv[1])(sys.argv[2], sys.argv[3])
except KeyboardInterrupt:
    print("stopped")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("function", ["extract", "export"])
def test_ctrl_c_during_a_stalled_read_leaves_nothing(source, tmp_path, function):
    index, out, asked = tmp_path / "index", tmp_path / "out/a.json", threading.Event()

    def stall(request):
        request.stall_after = -1
        asked.set()

    with RangeServer(tmp_path) as server:
        gribzarr.index(f"{server.url}/{source.name}", index)
        server.tamper = stall
        line = [sys.executable, "-c", INTERRUPTED, function, index, out]
        with subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
            assert asked.wait(30)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=10)[0] == "stopped\n"
    assert not list(out.parent.iterdir())
