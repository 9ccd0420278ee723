"""Pickles, other processes, executors and threads."""

import multiprocessing
import os
import pickle
import signal
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import open_by_engine
from fixtures import forecast, message, write
from numpy.testing import assert_array_equal
from servers import RangeServer

import gribzarr


@pytest.fixture(scope="module")
def grib(tmp_path_factory):
    return forecast(tmp_path_factory.mktemp("workers") / "grib", runs=range(0, 48, 6))


@pytest.fixture(scope="module")
def index(grib):
    return gribzarr.index(grib, grib.parent / "index").location


@pytest.fixture(scope="module")
def client():
    from dask.distributed import Client, LocalCluster

    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings) as cluster, Client(cluster, set_as_default=False) as client:
        yield client


def test_store_pickles_small(index):
    store = gribzarr.open_store(index, time_axis="valid")
    pickled = pickle.dumps(store)
    assert len(pickled) < 2048
    assert pickle.loads(pickled) == store != gribzarr.open_store(index)


def test_pickle_keeps_its_version(open_dataset, tmp_path):
    gribzarr.index(forecast(tmp_path / "grib"), tmp_path / "index")
    pickled, expected = (
        pickle.dumps(open_dataset(tmp_path / "index")),
        open_by_engine(tmp_path / "index").t.values,
    )
    gribzarr.index(forecast(tmp_path / "grib", runs=[3]), tmp_path / "index")
    assert_array_equal(pickle.loads(pickled).t, expected)


@pytest.mark.parametrize("is_stored", [True, False])
def test_distributed_cluster(open_dataset, client, grib, index, is_stored):
    lazy = open_dataset(index if is_stored else grib, chunks={}, levels=None if is_stored else [500, 850]).t
    assert_array_equal(client.compute(lazy.data).result(), open_by_engine(index).t)


def first_run(dataset):
    return dataset.t[0].values


def send_first_run(dataset, pipe):
    pipe.send(first_run(dataset))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("method", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_data_loader_workers(open_dataset, index, method):
    expected = first_run(open_dataset(index))
    context = multiprocessing.get_context(method)
    receiver, sender = context.Pipe(duplex=False)
    worker = context.Process(target=send_first_run, args=(open_dataset(index), sender), daemon=True)
    worker.start()
    assert receiver.poll(200)
    assert_array_equal(receiver.recv(), expected)


def assert_same_index(made, index):
    pd.testing.assert_frame_equal(made.fields(), gribzarr.index(index).fields())
    xr.testing.assert_identical(open_by_engine(made), open_by_engine(index))


def test_executors_give_the_same_index(grib, index):
    for executor in (ThreadPoolExecutor(2), ProcessPoolExecutor(2, multiprocessing.get_context("spawn"))):
        with executor:
            assert_same_index(gribzarr.index(grib, executor=executor), index)


def die_once(marker, function, *arguments):
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return function(*arguments)
    os._exit(1)


def test_scan_on_a_cluster_survives_a_killed_worker(client, grib, index, tmp_path):
    class Unlucky:
        def submit(self, *task):
            return client.submit(die_once, tmp_path / "died", *task)

    assert_same_index(gribzarr.index(grib, tmp_path / "index", executor=Unlucky()), index)
    assert (tmp_path / "died").exists()
    assert_same_index(gribzarr.index(grib, executor=client), index)


def test_failure_on_a_worker_is_raised(tmp_path):
    class Broken(ThreadPoolExecutor):
        def submit(self, *task):
            return super().submit(divmod, 1, 0)

    with Broken() as executor, pytest.raises(ZeroDivisionError):
        gribzarr.index(write(tmp_path / "a", message()), executor=executor)


def test_a_worker_finds_that_the_only_file_has_vanished(tmp_path):
    path = write(tmp_path / "a", message())

    class Thief(ThreadPoolExecutor):
        def submit(self, *task):
            path.unlink()
            return super().submit(*task)

    with Thief() as executor, pytest.raises(gribzarr.NotFoundError, match="vanished during the scan"):
        gribzarr.index(path, executor=executor)


def test_a_filtered_store_pickles_small_too(index):
    store = gribzarr.open_store(gribzarr.open_store(index, steps=[0, 6]), levels=850)
    pickled = pickle.dumps(store)
    assert len(pickled) < 2000
    assert pickle.loads(pickled) == store
    expected = open_by_engine(index).t[:, ::2, :1]
    assert_array_equal(xr.open_zarr(pickle.loads(pickled)).t, expected)


def test_number_of_threads(index):
    before, expected = gribzarr.threads(), open_by_engine(index).t.values
    try:
        for threads in (1, 5):
            gribzarr.set_threads(threads)
            assert gribzarr.threads() == threads
            assert_array_equal(open_by_engine(index).t, expected)
        with pytest.raises(gribzarr.UsageError):
            gribzarr.set_threads(0)
    finally:
        gribzarr.set_threads(before)
    code = [sys.executable, "-c", "import gribzarr; print(gribzarr.threads())"]
    assert subprocess.check_output(code, env=os.environ | {"GRIBZARR_THREADS": "3"}).strip() == b"3"


ENDLESS_WORK = """
import signal, sys, xarray
# A shell's background jobs start with the signal ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
options = dict(engine="gribzarr", storage_options=dict(timeout=600))
field = xarray.open_dataset(sys.argv[1], **options).t
many = field.isel(time=[0] * 30_000, latitude=-1, longitude=-1).variable
print("reading", flush=True)
try:
    xarray.open_dataset(sys.argv[2], **options) if sys.argv[2:] else many.values
except KeyboardInterrupt:
    print("stopped")
"""


def interrupted(*arguments):
    """What the work prints after Ctrl-C."""
    with subprocess.Popen([sys.executable, "-c", ENDLESS_WORK, *arguments], stdout=subprocess.PIPE) as reader:
        assert reader.stdout.readline() == b"reading\n"
        time.sleep(0.3)
        reader.send_signal(signal.SIGINT)
        return reader.communicate(timeout=20)[0]


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_interrupt_stops_a_long_read(tmp_path):
    noise = np.random.default_rng(1).random((1000, 1000))
    assert interrupted(write(tmp_path / "a", message(noise, packing="grid_png"))) == b"stopped\n"


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
@pytest.mark.parametrize("work", ["reading", "opening"])
def test_interrupt_stops_a_wait_for_a_silent_server(work, tmp_path):
    write(tmp_path / "a", message(np.random.default_rng(1).random((99, 99))))
    with RangeServer(tmp_path) as server:
        gribzarr.index(f"{server.url}/a", tmp_path / "index")
        server.tamper = lambda request: setattr(request, "stall_after", -1)
        assert interrupted(tmp_path / "index", *[f"{server.url}/a"] * (work == "opening")) == b"stopped\n"
