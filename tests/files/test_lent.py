"""Bytes and file objects as sources."""

import gc
import gzip
import io
import multiprocessing
import os
import pickle
import sys
import tempfile
import weakref
import zipfile
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import fsspec
import numpy as np
import pytest
import xarray as xr
from fixtures import message, reference, write
from numpy.testing import assert_array_equal

import gribzarr

STEPS = [message(step * 100, step=step) for step in range(24)]
ALL = b"".join(STEPS)


class Grudging(io.RawIOBase):
    """Gives a few bytes at a time, and lets other threads run between a seek and its read."""

    def __init__(self, content):
        self.inner = io.BytesIO(content)

    def seekable(self):
        return True

    def seek(self, *where):
        position = self.inner.seek(*where)
        os.stat(".")
        return position

    def readinto(self, buffer):
        return self.inner.readinto(memoryview(buffer)[:100])


def opened(source, **options):
    return xr.open_dataset(source, engine="gribzarr", cache=False, **options)


def assert_whole(dataset):
    assert_array_equal(dataset.t.values.reshape(len(STEPS), -1), list(map(reference, STEPS)))


def in_fsspec(path):
    fsspec.filesystem("memory").pipe(path.name, ALL)
    return fsspec.open(f"memory://{path.name}")


def in_zip(path):
    with zipfile.ZipFile(path, "w") as container:
        container.writestr("a", ALL)
    return zipfile.ZipFile(path).open("a")


def nameless(_):
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(ALL)
    return file


KINDS = {
    "bytes": lambda _: ALL,
    "bytearray": lambda _: bytearray(ALL),
    "memoryview": lambda _: memoryview(ALL),
    "compressed": lambda _: gzip.compress(ALL),
    "several": lambda path: [STEPS[0], Grudging(STEPS[1]), write(path, *STEPS[2:])],
    "BytesIO": lambda _: io.BytesIO(ALL),
    "open": lambda path: write(path, ALL).open("rb"),
    "gzip.open": lambda path: gzip.open(write(path, gzip.compress(ALL))),  # noqa: SIM115
    "zipfile": in_zip,
    "nameless": nameless,
    "raw": lambda _: Grudging(ALL),
    "fsspec-unopened": in_fsspec,
    "fsspec-local": lambda path: fsspec.open(write(path, ALL)).open(),
    "fsspec-buffered": lambda path: fsspec.spec.AbstractBufferedFile(in_fsspec(path).fs, path.name),
}


@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning", "ignore::ResourceWarning")
@pytest.mark.parametrize("kind", KINDS)
def test_each_kind_is_read(kind, tmp_path):
    dataset = opened(KINDS[kind](tmp_path / "file"))
    gc.collect()
    assert_whole(dataset.copy(deep=True))
    del dataset
    gc.collect()


def test_threads_share_an_object_and_leave_its_position():
    file = Grudging(ALL)
    file.seek(7)
    datasets = [opened(file, chunks={"step": 1}) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(assert_whole, datasets))
    assert file.tell() == 7


@pytest.mark.parametrize("wrap", [bytes, Grudging])
def test_a_pickle_carries_the_file(wrap):
    pickled = pickle.dumps(opened(wrap(ALL)))
    gc.collect()
    assert_whole(pickle.loads(pickled))
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("fork" if sys.platform == "linux" else None)
    ) as pool:
        assert_whole(pool.submit(xr.Dataset.load, pickle.loads(pickled)).result())


def test_dask_tells_two_contents_of_one_object_apart():
    file = Grudging(message(1))
    before = opened(file, chunks={}).t.persist()
    file.inner = io.BytesIO(message(5))
    assert np.unique((opened(file, chunks={}).t - before).values.round()) == [4]


def test_the_object_is_let_go_with_the_dataset():
    file = Grudging(ALL)
    alive = weakref.ref(file)
    assert_whole(opened(file))
    del file
    gc.collect()
    gribzarr.threads()
    assert alive() is None


def test_an_ordinary_file_may_be_closed_but_another_may_not(tmp_path):
    with write(tmp_path / "a", ALL).open("rb") as ordinary, nameless(None) as other:
        datasets = opened(ordinary), opened(other)
    assert_whole(pickle.loads(pickle.dumps(datasets[0])))
    with pytest.raises(gribzarr.StorageError, match="must stay open"):
        datasets[1].load()


def test_an_export_holds_lent_fields(tmp_path):
    gribzarr.export(gribzarr.index(ALL), tmp_path / "out.json")
    assert "<lent" not in (tmp_path / "out.json").read_text()
    assert_whole(xr.open_zarr(f"reference::{tmp_path / 'out.json'}", chunks=None))


def test_refusals_name_the_remedy(tmp_path):
    with pytest.raises(gribzarr.UsageError, match="stored index"):
        gribzarr.index(ALL, tmp_path / "index")
    with pytest.raises(gribzarr.UsageError, match="rb"):
        gribzarr.index(io.StringIO())
    with pytest.raises(gribzarr.UsageError, match="cannot seek"):
        gribzarr.index(io.RawIOBase())
    with pytest.raises(gribzarr.NotFoundError, match="web page"):
        gribzarr.index(b"<html>")


def test_what_fsspec_open_gives_is_kept_open_and_can_be_pickled(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as container:
        container.writestr("a.grib", STEPS[1])
    ds = xr.open_dataset(fsspec.open(f"zip://a.grib::{tmp_path}/a.zip"), engine="gribzarr")
    gc.collect()
    for opened in pickle.loads(pickle.dumps(ds)), ds:
        assert_array_equal(opened.t.values.ravel(), np.ravel(reference(STEPS[1])))
