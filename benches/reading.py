"""Whole fields and cutouts from archives, through xarray, beside the peer that is fastest at each."""

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import xarray as xr
from archives import LEVELS, find, temperature_archive
from harness import Row, best_of_three, best_time, settle
from peers import PEERS, Opener, only_variable

import gribzarr

LARGE_FIELDS = {"HRRR": "hrrr.t06z.wrfsfcf01-TMP.grib2", "AIFS": "aifs-single-t500.grib2"}
SMALL_FIELD = "nam.t00z.awp21100.tm00.grib2"
FILES = 120
# Every peer is tried on this many files, and the fastest then does the whole work.
TRIAL_FILES = 3

Work = Callable[[xr.DataArray], np.ndarray]


class Archive:
    """One restamped archive, with our indexes and each peer's references."""

    def __init__(
        self, folder: Path, real: Path, files: int = FILES, levels: tuple[int, ...] = LEVELS
    ) -> None:
        self.folder, self.paths = folder, temperature_archive(folder, real, files, levels)
        self.fields = files * len(levels)

    @functools.cache  # noqa: B019
    def index(self, seek_points: bool) -> str:
        output = self.folder.with_name(f"{self.folder.name}{'-seek' * seek_points}.gribzarr")
        return gribzarr.index(self.paths, output, seek_points=seek_points).location

    def by_engine(self, chunks: dict[str, int] | None, seek_points: bool = False) -> xr.DataArray:
        return only_variable(xr.open_dataset(self.index(seek_points), engine="gribzarr", chunks=chunks))

    def by_zarr(self, chunks: dict[str, int] | None, seek_points: bool = False) -> xr.DataArray:
        return only_variable(xr.open_zarr(f"gribzarr://{self.index(seek_points)}", chunks=chunks))

    @functools.cache  # noqa: B019
    def peer(self, name: str, files: int) -> Opener:
        return PEERS[name](self.paths[:files])

    def best_peer(
        self, work: Work, chunk_choices: list[dict[str, int] | None]
    ) -> tuple[str, float, np.ndarray]:
        def trial(choice: tuple[str, dict[str, int] | None]) -> float:
            array = self.peer(choice[0], TRIAL_FILES)(choice[1])
            return best_time(lambda: work(array.copy(deep=False)[:]), budget=0.2, most=2)

        name, chunks = min(((name, chunks) for name in PEERS for chunks in chunk_choices), key=trial)
        array = self.peer(name, len(self.paths))(chunks)
        return name + " with Dask" * (chunks is not None and len(chunk_choices) > 1), *best_of_three(
            lambda: work(array[:])
        )


def compare(
    archive: Archive,
    title: str,
    work: Work,
    ours: dict[str, tuple[xr.DataArray, str]],
    needs_dask: bool = False,
) -> Iterator[Row]:
    peer, theirs, expected = archive.best_peer(work, [{}] if needs_dask else [None, {}])
    for way, (array, target) in ours.items():
        got = work(array[:])
        # Levels may run the other way in a peer, but all fields of an archive hold the same values.
        for mine, other in zip(np.atleast_1d(got)[::7], np.atleast_1d(expected)[::7], strict=True):
            np.testing.assert_allclose(mine, other, rtol=1e-4 if needs_dask else 1.2e-7)
        del got
        settle()
        yield Row(
            f"{title}, {way}", best_time(lambda array=array: work(array[:]), 5, 10), peer, theirs, target
        )


PEAK_MEMORY = """
import sys, xarray
array = xarray.open_dataset(sys.argv[1], engine="gribzarr").t[:30]
resident = lambda name: int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) * 1024
before = resident("VmRSS")
size = array.values.nbytes
print(size, resident("VmHWM") - before - size)
"""


def thread_gain(work: Callable[[], object]) -> str:
    threads, times = gribzarr.threads(), []
    for count in (1, 2):
        gribzarr.set_threads(count)
        times.append(best_time(work, 4, most=20))
    gribzarr.set_threads(threads)
    return f"{times[0] / times[1]:.2f}x"


@functools.cache
def large_archive(real: Path, scratch: Path, name: str) -> Archive:
    return Archive(scratch / name.lower(), find(real, LARGE_FIELDS[name]))


def whole_fields(real: Path, scratch: Path) -> Iterator[Row]:
    for name in LARGE_FIELDS:
        archive = large_archive(real, scratch, name)
        ways = {
            "engine": (archive.by_engine(None), "15x"),
            "`open_zarr(chunks=None)`": (archive.by_zarr(None), "10x"),
        }
        ways["`open_zarr` with Dask"] = archive.by_zarr({}), "10x"
        yield from compare(archive, f"{name}: `.values` of 120 fields", lambda it: it[:30].values, ways)
        ways = {"engine": (archive.by_engine({}), "5x"), "`open_zarr`": (archive.by_zarr({}), "5x")}
        yield from compare(
            archive, f"{name}: Dask `.mean()` of 480 fields", lambda it: it.mean().values, ways, True
        )
        array = archive.by_engine(None)
        yield Row(
            f"{name}: two threads against one", thread_gain(lambda a=array: a[:30].values), target="1.8x"
        )
        if sys.platform == "linux":
            printed = subprocess.check_output([sys.executable, "-c", PEAK_MEMORY, archive.index(False)])
            size, extra = (int(number) / 1e6 for number in printed.split())
            work = f"{name}: peak memory beyond an output of {size:.0f} MB"
            yield Row(work, f"{extra:.0f} MB", target=f"{size / 10 + 64:.0f} MB")


def small_fields(real: Path, scratch: Path) -> Iterator[Row]:
    archive = Archive(scratch / "small", find(real, SMALL_FIELD), 250, tuple(range(1000, 0, -25)))
    ways = {
        "engine": (archive.by_engine(None), "10x"),
        "`open_zarr(chunks=None)`": (archive.by_zarr(None), "10x"),
    }
    yield from compare(archive, "10,000 small fields", lambda it: it.values, ways)


def stations(array: xr.DataArray) -> np.ndarray:
    random = np.random.default_rng(0)
    points = {
        name: xr.Variable("station", random.integers(array.sizes[name], size=1000))
        for name in array.dims[-2:]
    }
    return array.variable.isel(points).values


def cutouts(real: Path, scratch: Path) -> Iterator[Row]:
    def middle(size: int) -> Work:
        def work(array: xr.DataArray) -> np.ndarray:
            row, column = (length // 2 for length in array.shape[-2:])
            return array[..., row : row + size, column : column + size].values

        return work

    works = [("one point", middle(1), (30, 500), (20, 100)), ("100 x 100 box", middle(100), (20, 100), None)]
    for name in LARGE_FIELDS:
        archive = large_archive(real, scratch, name)
        for title, work, *targets in [*works, ("1,000 stations", stations, (15, 15), None)]:
            ways = {}
            for way, opener, pair in zip(
                ("engine", "`open_zarr`"), (archive.by_engine, archive.by_zarr), targets, strict=True
            ):
                for seek, target in enumerate(pair or ()):
                    ways[way + ", seek points" * seek] = opener(None, bool(seek)), f"{target}x"
            yield from compare(archive, f"{name}: {title}", work, ways)
        seek_bytes = sum(path.stat().st_size for path in Path(archive.index(True)).glob("seek-*"))
        share = seek_bytes / sum(path.stat().st_size for path in archive.paths)
        yield Row(f"{name}: size of seek points", f"{share:.2%}", target="0.5%")
