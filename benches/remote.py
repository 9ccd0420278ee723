"""Indexing and reading through a loopback server that adds 30 ms to each request."""

import concurrent.futures
import contextlib
import http.client
import multiprocessing
import sys
import tempfile
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from pathlib import Path

import icechunk
import numpy as np
import xarray as xr
from archives import find, temperature_archive
from gribberish.virtualizarr import GribberishParser
from harness import Row, best_of_three, best_time, timed
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import HTTPStore
from peers import only_variable
from reading import LARGE_FIELDS
from virtualizarr import open_virtual_dataset

import gribzarr

DELAY = 0.03
FILES, LEVELS = 24, tuple(range(1000, 0, -100))
READ_FILES = 12
PEER_THREADS = 32


def serve(folder: Path, pipe: Connection) -> None:
    """Sends its URL and then, whenever asked, the bytes that it has sent since last time."""
    sys.path.append(str(Path(__file__).parents[1] / "tests" / "support"))
    from servers import RangeServer

    with RangeServer(folder, DELAY) as server:
        pipe.send(server.url)
        while pipe.recv():
            pipe.send(server.bytes_sent)
            server.reset_counters()


@contextlib.contextmanager
def slow_server(folder: Path) -> Iterator[tuple[str, Callable[[], int]]]:
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.get_context("spawn").Process(target=serve, args=(folder, theirs), daemon=True)
    process.start()

    def bytes_sent() -> int:
        ours.send(True)
        return ours.recv()

    try:
        yield ours.recv(), bytes_sent
    finally:
        ours.send(False)
        process.join()


def write_sidecars(paths: list[Path]) -> None:
    for path in paths:
        fields = enumerate(zip(gribzarr.index(path).fields().itertuples(), LEVELS, strict=True), 1)
        lines = (f"{n}:{it.offset}:d={it.time:%Y%m%d%H}:TMP:{level} mb:anl:\n" for n, (it, level) in fields)
        Path(f"{path}.idx").write_text("".join(lines))


def scan_by_gribberish(root: str, urls: list[str], threads: int) -> list[xr.Dataset]:
    registry = ObjectStoreRegistry({root: HTTPStore(root, client_options={"allow_http": True})})
    parser = GribberishParser(collapse_groups=True, use_index=".idx")
    with concurrent.futures.ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda url: open_virtual_dataset(url, registry=registry, parser=parser), urls))


def through_icechunk(root: str, parts: list[xr.Dataset]) -> xr.DataArray:
    joined = xr.concat(
        parts, "time", data_vars="minimal", coords="minimal", compat="override", join="override"
    )
    prefix, config = f"{root}/", icechunk.RepositoryConfig.default()
    web = icechunk.http_store({"allow_http": "true"})
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, web))
    access = {prefix: icechunk.credentials.HttpAccess}
    repository = icechunk.Repository.create(
        icechunk.in_memory_storage(), config, authorize_virtual_chunk_access=access
    )
    session = repository.writable_session("main")
    joined.vz.to_icechunk(session.store)
    session.commit("references")
    store = repository.readonly_session("main").store
    return only_variable(xr.open_zarr(store, consolidated=False, chunks=None))


def download(root: str, paths: list[Path]) -> None:
    """Fetches whole files at once and keeps nothing: the link's rate."""

    def fetch(path: Path) -> None:
        with contextlib.closing(http.client.HTTPConnection(root.removeprefix("http://"))) as connection:
            connection.request("GET", f"/{path.name}")
            response, buffer = connection.getresponse(), bytearray(1 << 20)
            while response.readinto(buffer):
                pass

    with concurrent.futures.ThreadPoolExecutor(len(paths)) as pool:
        list(pool.map(fetch, paths))


def rows(real: Path, scratch: Path) -> Iterator[Row]:
    paths = temperature_archive(scratch / "remote", find(real, LARGE_FIELDS["HRRR"]), FILES, LEVELS)
    write_sidecars(paths)
    size, fields = sum(path.stat().st_size for path in paths), FILES * len(LEVELS)
    with (
        slow_server(paths[0].parent) as (root, bytes_sent),
        tempfile.TemporaryDirectory(dir=scratch) as index,
    ):
        urls = [f"{root}/{path.name}" for path in paths]
        gribzarr.index(urls)
        yield Row("Share of remote files fetched to index them", f"{bytes_sent() / size:.2%}", target="2%")
        ours = best_time(lambda: gribzarr.index(urls))
        scan_by_gribberish(root, urls[:1], 1)
        for threads, work in [
            (1, f"Index {fields} remote fields with sidecars"),
            (PEER_THREADS, f"The same, with the peer on {PEER_THREADS} threads"),
        ]:
            theirs, parts = best_of_three(lambda threads=threads: scan_by_gribberish(root, urls, threads))
            yield Row(work, ours, "gribberish", theirs, "5x")

        gribzarr.index(urls, index)
        ways = {
            "engine": lambda: xr.open_dataset(index, engine="gribzarr").t,
            "`open_zarr(chunks=None)`": lambda: xr.open_zarr(f"gribzarr://{index}", chunks=None).t,
        }
        peer = through_icechunk(root, parts)
        theirs, expected = best_of_three(lambda: peer[:READ_FILES].values)
        expected, work = expected[-1, -1].copy(), f"{READ_FILES * len(LEVELS)} remote fields"
        for way, open_array in ways.items():
            array = open_array()[:READ_FILES]
            np.testing.assert_allclose(array[-1, 0, -1], expected, rtol=1.2e-7)
            ours = best_time(lambda array=array: array[:].values, 2, most=3)
            yield Row(f"`.values` of {work}, {way}", ours, "gribberish through Icechunk", theirs, "3x")
        yield Row(f"Download {work}, undecoded", best_time(lambda: download(root, paths[:READ_FILES])))

        for seek_points in False, True:
            gribzarr.index(urls, index, seek_points=seek_points)
            for way, open_array in ways.items():
                # Each run opens afresh, or the cache of small reads would serve it.
                arrays = [open_array()[:READ_FILES, ..., 530, 900] for _ in range(2)]
                bytes_sent()
                ours = min(timed(array.load)[0] for array in arrays)
                share = bytes_sent() / len(arrays) / (size * READ_FILES / FILES)
                np.testing.assert_allclose(arrays[0], expected[530, 900], rtol=1.2e-7)
                title = f"One point of {work}, {way}" + ", seek points" * seek_points
                yield Row(title, ours, target="the whole fields' time")
                yield Row(f"{title}: share fetched", f"{share:.2%}", target="3%" * seek_points)
