"""`gribzarr convert`, read back by zarr-python and tensorstore. Expected values are ecCodes'."""

import json
import os
import random
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
import zarr
from fixtures import command, message, reference, write
from servers import RangeServer
from serving import archive

import gribzarr

CONVERT = [sys.executable, "-m", "gribzarr", "convert"]
PEAK = """
import sys
from gribzarr import _core
def peak(): return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) << 10
before = peak()
assert _core.main(["gribzarr", "convert", *sys.argv[1:]]) == 0
print(peak() - before)
"""


def convert(*arguments):
    return json.loads(command("convert", *arguments, "--json").stdout)


def refusal(*arguments):
    done = command("convert", *arguments, check=False)
    assert done.returncode in (1, 2), done.stdout
    return done.stderr


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def assert_no_store(folder):
    assert not list(folder.rglob("zarr.json"))
    with pytest.raises(FileNotFoundError):
        xr.open_zarr(folder)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("small")
    return folder, archive(folder)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """A folder whose 48 fields decode to 96 MB, and their values."""
    folder, noise = tmp_path_factory.mktemp("large"), np.random.default_rng(0).random((500, 1000))
    fields = [message(noise + step, bits=12, step=step) for step in range(48)]
    write(folder / "t.grib2", *fields)
    return folder, np.reshape([reference(field) for field in fields], (1, 48, 1, 500, 1000))


@pytest.mark.filterwarnings("error")
def test_the_store_is_ordinary_and_holds_the_same_dataset(small, tmp_path):
    source, expected = small
    convert(source, tmp_path / "out.zarr")
    direct = xr.open_zarr(gribzarr.open_store(source)).load()
    for consolidated in (True, False):
        converted = xr.open_zarr(tmp_path / "out.zarr", consolidated=consolidated).load()
        xr.testing.assert_identical(converted, direct)
    np.testing.assert_array_equal(converted.t, expected)
    array = zarr.open_array(tmp_path / "out.zarr/t")
    assert [codec["name"] for codec in array.metadata.to_dict()["codecs"]] == ["bytes", "zstd"]
    assert (array.chunks, array.nchunks_initialized) == ((1, 1, 1, 5, 8), 5)


@pytest.mark.parametrize(
    ("options", "chunks", "shards", "compressors"),
    [
        ("--compression none --chunks step=2,longitude=3", (1, 2, 1, 5, 3), None, []),
        ("--compression GZIP:2 --chunks step=99 --dtype float64", (1, 3, 1, 5, 8), None, [2]),
        ("--chunks latitude=2 --shards latitude=all,step=2", (1, 1, 1, 2, 8), (1, 2, 1, 6, 8), [1]),
        ("--preset time-series --compression zstd:9", (1, 3, 1, 5, 8), None, [9]),
        ("--preset time-series --chunks longitude=3", (1, 3, 1, 5, 3), (1, 3, 1, 5, 9), [1]),
    ],
)
def test_layouts_and_codecs(small, tmp_path, options, chunks, shards, compressors):
    source, expected = small
    convert(source, tmp_path, *options.split())
    array = zarr.open_array(tmp_path / "t")
    assert (array.chunks, array.shards) == (chunks, shards)
    assert [codec.level for codec in array.compressors] == compressors
    np.testing.assert_array_equal(array[...].astype("f4"), expected)


def test_tensorstore_reads_shards(small, tmp_path):
    tensorstore = pytest.importorskip("tensorstore")
    convert(small[0], tmp_path, "--chunks=latitude=2,longitude=3", "--shards=step=all,latitude=4")
    array = tensorstore.open({"driver": "zarr3", "kvstore": f"file://{tmp_path}/t/"}).result()
    np.testing.assert_array_equal(array.read().result(), small[1])


@pytest.mark.parametrize("seed", range(6))
def test_any_layout_keeps_every_value(small, tmp_path, seed):
    pick = random.Random(seed).randint
    chunks = {name: pick(1, 4) for name in ("step", "isobaricInhPa", "latitude", "longitude")}
    shards = {name: length * pick(1, 1 + seed % 3) for name, length in chunks.items()}
    texts = [",".join(f"{name}={n}" for name, n in it.items()) for it in (chunks, shards)]
    convert(small[0], tmp_path, "--chunks", texts[0], "--shards", texts[1], "--threads", pick(1, 5))
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "t")[...], small[1])


@pytest.mark.parametrize("preset", ["maps", "time-series"])
def test_remote_sources(small, tmp_path, preset):
    with RangeServer(small[0]) as origin:
        convert(*(f"{origin.url}/{path.name}" for path in small[0].iterdir()), tmp_path, "--preset", preset)
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "t")[...], small[1])


def test_chosen_variables_on_a_reduced_grid(tmp_path):
    sample, values = "reduced_gg_pl_32_grib2", np.arange(6114)
    fields = {name: message(values + len(name), sample=sample, shortName=name) for name in ("u", "vo")}
    source = write(tmp_path / "in.grib2", message(), *fields.values())
    convert(source, tmp_path / "out", "--variables", "u,vo", "--chunks", "values=1000")
    converted = xr.open_zarr(tmp_path / "out")
    assert set(converted) == set(fields)
    for name, field in fields.items():
        np.testing.assert_array_equal(converted[name].squeeze(), reference(field))


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize(
    "layout",
    [
        "--threads 32",
        "--chunks step=all,latitude=20,longitude=100",
        "--chunks step=all,latitude=500,longitude=30",
        "--preset time-series --shards longitude=all --chunks latitude=16",
    ],
)
def test_memory_stays_within_the_budget(large, tmp_path, layout):
    def growth(*arguments):
        line = [sys.executable, "-c", PEAK, *arguments]
        return int(subprocess.run(line, capture_output=True, check=True).stdout.split()[-1])

    source, expected = large
    idle = growth(write(tmp_path / "tiny.grib2", message()), tmp_path / "tiny")
    options = ["--memory=32MiB", *layout.split()]
    assert growth(source, tmp_path / "out", *options) - idle < 32 << 20
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "out/t")[...], expected)


def test_a_budget_that_is_too_small_is_refused_before_any_work(large, tmp_path):
    text = refusal(large[0], tmp_path / "out", "--chunks=step=all", "--memory=50MB")
    assert "raise --memory" in text
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("how", ["SIGINT", "SIGKILL"])
def test_an_interrupted_run_is_no_store_and_resumes(large, tmp_path, how):
    source, expected = large
    with subprocess.Popen([*CONVERT, source, tmp_path, "--threads=1"]) as run:
        while not (tmp_path / "t/c/0/3").exists():
            assert run.poll() is None
            time.sleep(0.002)
        run.send_signal(signal.SIGSTOP)
        try:
            assert "another conversion is writing" in refusal(source, tmp_path)
        finally:
            run.send_signal(getattr(signal, how))
            run.send_signal(signal.SIGCONT)
    assert_no_store(tmp_path)
    kept, cut = tmp_path / "t/c/0/0/0/0/0", tmp_path / "t/c/0/1/0/0/0"
    os.utime(kept, (0, 0))
    os.truncate(cut, 100)
    report = convert(source, tmp_path, "--memory=100MB")
    assert 0 < report["written"] < 48
    assert kept.stat().st_mtime == 0
    np.testing.assert_array_equal(xr.open_zarr(tmp_path).t, expected)


def test_a_failed_read_leaves_no_store_and_can_be_mended(tmp_path):
    expected, index, out = archive(tmp_path / "in"), tmp_path / "in.gribzarr", tmp_path / "out"
    command("index", tmp_path / "in", "-o", index)
    moved = (tmp_path / "in/f012.500.grib2").rename(tmp_path / "moved")
    assert "f012.500.grib2" in refusal(index, out)
    assert_no_store(out)
    moved.rename(tmp_path / "in/f012.500.grib2")
    assert convert(index, out)["kept"] > 0
    np.testing.assert_array_equal(xr.open_zarr(out).t, expected)


def test_its_own_output_is_replaced_only_on_request(tmp_path):
    source, out = write(tmp_path / "in.grib2", message(1), message(1, shortName="u")), tmp_path / "out"
    convert(source, out)
    before = contents(out)
    assert convert(source, out)["was_complete"]
    assert "--overwrite" in refusal(source, out, "--compression=none")
    write(source, message(2))
    assert "--overwrite" in refusal(source, out)
    assert contents(out) == before
    convert(source, out, "--overwrite")
    assert not (out / "u").exists()
    assert xr.open_zarr(out).t.min().compute() == 2


def test_nothing_else_is_ever_replaced(small, tmp_path):
    source = small[0]
    write(tmp_path / "folder/notes.txt", b"mine")
    write(tmp_path / "file", b"mine")
    zarr.create_group(tmp_path / "group")
    convert(source, tmp_path / "extended")
    xr.open_zarr(tmp_path / "extended").to_zarr(tmp_path / "copy", consolidated=False)
    zarr.create_array(tmp_path / "extended/mine", data=np.arange(3))
    before = contents(tmp_path)
    for name in ("folder", "file", "group", "copy", "extended"):
        assert name in refusal(source, tmp_path / name, "--overwrite")
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--chunks lat=3", "choose from isobaricInhPa, latitude, longitude, step, time"),
        ("--chunks 1,5,8", "like time=24"),
        ("--chunks longitude=2 --shards longitude=5", "not a multiple of t's chunk length, 2"),
        ("--compression blosc", "choose zstd"),
        ("--memory lots", "like 500MB"),
    ],
)
def test_mistakes_are_explained(small, tmp_path, options, advice):
    assert advice in refusal(small[0], tmp_path / "out", *options.split())
    assert not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_progress_shows_on_a_terminal(large, tmp_path):
    screen, terminal = os.openpty()
    line = [*CONVERT, large[0], tmp_path, "--compression=zstd:19", "--threads=1"]
    with subprocess.Popen(line, stderr=terminal, env=os.environ | {"TERM": "xterm"}) as run:
        os.close(terminal)
        shown = b""
        while b"Converting" not in shown:
            shown += os.read(screen, 4096)
        run.kill()
    os.close(screen)


def test_the_output_may_be_a_flag(tmp_path):
    fields = [message(step, step=step) for step in (0, 6)]
    sources = [write(tmp_path / f"{number}.grib", field) for number, field in enumerate(fields)]
    convert(*sources, "-o", tmp_path / "out.zarr")
    values = xr.open_zarr(tmp_path / "out.zarr").t.values
    np.testing.assert_array_equal(values.ravel(), np.ravel([reference(field) for field in fields]))
    assert "and then the output" in refusal(sources[0])
