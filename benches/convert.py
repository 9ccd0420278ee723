"""Times `gribzarr convert` beside cfgrib plus `to_zarr`, with the same chunks and codec.

    python benches/convert.py FOLDER [--packing simple] [--compression zstd:1] [--preset maps]

The input is generated in FOLDER, once: a file of hourly 0.25 degree global fields. Both sides
start with no index and use every core. gribzarr's time is that of the whole command; the peer's
leaves out starting Python and its imports. The outputs are compared value by value.
"""

import argparse
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import cfgrib  # noqa: F401  # imported before the clock starts
import dask.array  # noqa: F401
import eccodes
import numpy as np
import xarray as xr
import zarr

ROWS, COLUMNS = 721, 1440
PACKINGS = {
    "simple": "grid_simple",
    "complex": "grid_complex_spatial_differencing",
    "ccsds": "grid_ccsds",
}


def generate(path: Path, packing: str, fields: int) -> None:
    """Write hourly fields that are as rough as surface temperature, at 16 bits."""
    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
    keys = {
        "Ni": COLUMNS,
        "Nj": ROWS,
        "latitudeOfFirstGridPointInDegrees": 90,
        "latitudeOfLastGridPointInDegrees": -90,
        "longitudeOfFirstGridPointInDegrees": 0,
        "longitudeOfLastGridPointInDegrees": 359.75,
        "iDirectionIncrementInDegrees": 0.25,
        "jDirectionIncrementInDegrees": 0.25,
    }
    for key, value in keys.items():
        eccodes.codes_set(handle, key, value)
    waves = np.hypot(np.fft.fftfreq(ROWS)[:, None], np.fft.rfftfreq(COLUMNS)) + 1e-3
    phases = np.random.default_rng(0).uniform(0, 2 * np.pi, waves.shape)
    with path.open("wb") as file:
        for hour in range(fields):
            values = np.fft.irfft2(np.exp(1j * (phases + hour * waves)) / waves**1.8)
            field = eccodes.codes_clone(handle)
            eccodes.codes_set(field, "step", hour)
            eccodes.codes_set(field, "bitsPerValue", 16)
            eccodes.codes_set_values(field, (280 + 15 * values / values.std()).ravel())
            eccodes.codes_set(field, "packingType", PACKINGS[packing])
            eccodes.codes_write(field, file)
            eccodes.codes_release(field)


def with_cfgrib(source: Path, output: Path, model: zarr.Array) -> None:
    """Write `source` with the chunks, shards and compressors of `model`."""
    dataset = xr.open_dataset(source, engine="cfgrib", indexpath="", decode_timedelta=True)
    chunks, shards = model.chunks[-3:], model.shards and model.shards[-3:]
    # Whole fields in each task, or cfgrib would decode a field once for each of its chunks.
    dataset = dataset.chunk(step=chunks[0]).drop_encoding()
    encoding = {"chunks": chunks, "shards": shards, "compressors": model.compressors}
    dataset.to_zarr(output, encoding=dict.fromkeys(dataset, encoding), consolidated=False)


def best_time(work: Callable[[], object], output: Path, repeats: int) -> float:
    """Give the shortest time that `work` takes to write `output` afresh."""
    times = []
    for _ in range(repeats):
        shutil.rmtree(output, ignore_errors=True)
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def main() -> None:
    """Run one comparison and print it."""
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--packing", choices=PACKINGS, default="complex")
    parser.add_argument("--compression", default="zstd:1")
    parser.add_argument("--preset", default="maps")
    parser.add_argument("--fields", type=int, default=96)
    parser.add_argument("--repeats", type=int, default=3)
    asked = parser.parse_args()
    source = asked.folder / f"{asked.packing}-{asked.fields}.grib2"
    ours, theirs = asked.folder / "gribzarr.zarr", asked.folder / "cfgrib.zarr"
    if not source.exists():
        asked.folder.mkdir(parents=True, exist_ok=True)
        generate(source, asked.packing, asked.fields)

    line = [sys.executable, "-m", "gribzarr", "convert", source, ours]
    line += ["--compression", asked.compression, "--preset", asked.preset]
    own = best_time(lambda: subprocess.run(line, check=True, capture_output=True), ours, asked.repeats)
    model = zarr.open_array(ours / "t")
    # xarray loads its plug-ins at the first call, which is start-up and not work.
    xr.open_dataset(source, engine="cfgrib", indexpath="").isel(step=[0]).chunk().to_zarr(
        {}, consolidated=False
    )
    peer = best_time(lambda: with_cfgrib(source, theirs, model), theirs, asked.repeats)
    print(
        f"{asked.packing}, {asked.preset}, {asked.compression}, {model.nbytes / 1e6:.0f} MB of values: "
        f"gribzarr {own:.2f} s, cfgrib + to_zarr {peer:.2f} s, ratio {peer / own:.1f}",
        flush=True,
    )
    if not np.array_equal(model[0], zarr.open_array(theirs / "t")[...]):
        sys.exit("the two stores differ")


if __name__ == "__main__":
    main()
