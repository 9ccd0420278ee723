"""Indexes of millions of fields, made from tiny messages laid out as a forecast archive."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

import eccodes
import numpy as np
from archives import START
from harness import Row, duration

VARIABLES, LEVELS, STEPS = 20, 25, 40
FIELDS_IN_A_RUN = VARIABLES * LEVELS * STEPS

MEASURE = """
import json, sys, time, gribzarr, xarray, gribzarr._engine, gribzarr._index
resident = lambda name: int(open("/proc/self/status").read().split(name + ":")[1].split()[0]) / 1e3
xarray.Dataset(coords={"warm": [1]}), xarray.backends.list_engines()
sources, output = sys.argv[1:]
before, start = resident("VmRSS"), time.perf_counter()
if sources:
    gribzarr.index(sources, output)
else:
    t = xarray.open_dataset(output, engine="gribzarr").t
    assert t[len(t) // 2, 7, 11].notnull().all()
print(json.dumps([time.perf_counter() - start, resident("VmHWM") - before]))
"""


def templates() -> np.ndarray:
    """The bytes of each message of one file, all of one length."""
    handle = eccodes.codes_grib_new_from_samples("regular_ll_pl_grib2")
    last = {"latitudeOfLastGridPointInDegrees": 58, "longitudeOfLastGridPointInDegrees": 2}
    for name, value in ({"Ni": 2, "Nj": 2, "bitsPerValue": 8} | last).items():
        eccodes.codes_set(handle, name, value)
    eccodes.codes_set_values(handle, np.arange(4.0))
    messages = []
    for number in range(VARIABLES):
        for level in range(LEVELS):
            eccodes.codes_set(handle, "parameterNumber", number)
            eccodes.codes_set(handle, "level", 1000 - 25 * level)
            messages.append(np.frombuffer(eccodes.codes_get_message(handle), "u1"))
    eccodes.codes_release(handle)
    return np.stack(messages)


def write_runs(folder: Path, runs: range) -> None:
    """Real fields differ in length and scaling, which costs index space, so these do too."""
    fields, random = templates(), np.random.default_rng(runs.start)
    starts, at = {}, 16
    while fields[0, at : at + 4].tobytes() != b"7777":
        starts[fields[0, at + 4]] = at
        at += int.from_bytes(fields[0, at : at + 4].tobytes())
    for run in runs:
        time = START + timedelta(hours=6 * run)
        (folder / f"{time:%Y%m%d%H}").mkdir(parents=True)
        fields[:, starts[1] + 12 : starts[1] + 17] = [*time.year.to_bytes(2), time.month, time.day, time.hour]
        for step in range(STEPS):
            fields[:, starts[4] + 21] = 3 * step
            fields[:, starts[5] + 12 : starts[5] + 15] = random.integers(256, size=(len(fields), 3))
            extra = random.integers(48, size=len(fields))
            padded = np.zeros((len(fields), at + 52), "u1")
            padded[:, :at] = fields[:, :at]
            padded[:, 14:16] = (at + extra + 4).astype(">u2").view("u1").reshape(-1, 2)
            padded[:, starts[7] + 3] += extra.astype("u1")
            padded[np.arange(len(fields))[:, None], at + extra[:, None] + np.arange(4)] = ord("7")
            kept = np.arange(at + 52) < at + extra[:, None] + 4
            (folder / f"{time:%Y%m%d%H}/model.f{3 * step:03}.grib2").write_bytes(padded[kept])


def measure(sources: Path | str, output: Path) -> tuple[float, float]:
    """The seconds and the megabytes above the imports to index `sources`, or else to open and read."""
    return tuple(json.loads(subprocess.check_output([sys.executable, "-c", MEASURE, sources, output])))


def rows(scratch: Path, millions: tuple[int, ...] = (1, 10)) -> Iterator[Row]:
    top, written = scratch / "scale", 0
    shutil.rmtree(top, ignore_errors=True)
    for size in millions:
        runs, output = size * 10**6 // FIELDS_IN_A_RUN, top / f"{size}.gribzarr"
        write_runs(top / "grib", range(written, runs))
        written, title = runs, f"{size} million fields"
        seconds, memory = measure(top / "grib", output)
        yield Row(f"{title}: index", f"{duration(seconds)}, {memory:.0f} MB", target="bounded memory")
        stored = sum(path.stat().st_size for path in output.iterdir())
        yield Row(f"{title}: on disk", f"{stored / size / 1e6:.1f} bytes a field", target="10.1 bytes")
        seconds, memory = min(measure("", output) for _ in range(2))
        yield Row(
            f"{title}: open, read one", f"{duration(seconds)}, {memory:.0f} MB", target="100 ms, 150 MB"
        )
        write_runs(top / f"new-{size}", range(runs, runs + 1))
        yield Row(
            f"{title}: add a run of {FIELDS_IN_A_RUN:,}",
            measure(top / f"new-{size}", output)[0],
            target="the same",
        )
    shutil.rmtree(top)
