"""Milliseconds a field, in batches, from files in the page cache to a result on a GPU.

    python benches/gpu_decode.py FOLDER [--fields N]

FOLDER holds files of one GRIB2 field each, real or from `tests/gpu/check.sh prepare`. Each is repeated
at N steps. The other contestant is gribzarr's CPU path and then one upload by the driver.
"""

import argparse
import ctypes
import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import xarray as xr

import gribzarr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from gpu.support import DRIVER, Neighbour, assert_same_bits, at_step


def milliseconds(work, rounds):
    work()
    times = []
    for _ in range(rounds):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def compare(folder, seek_points, rounds):
    """The times of the CUDA path and of the CPU path plus upload, for all fields."""
    index = gribzarr.index(
        folder / "fields.grib", folder / f"{seek_points}.gribzarr", seek_points=seek_points
    )
    on_gpu, on_cpu = (
        next(iter(xr.open_dataset(index, engine="gribzarr", device=device, cache=False).data_vars.values()))
        for device in ("cuda:0", "cpu")
    )
    target = on_gpu.data
    assert_same_bits(target, on_cpu.data)
    address, size = (
        ctypes.c_uint64(target.__cuda_array_interface__["data"][0]),
        ctypes.c_size_t(target.nbytes),
    )
    with Neighbour(DRIVER) as driver:

        def decode_and_upload():
            values = np.ascontiguousarray(on_cpu.data)
            driver.call("cuMemcpyHtoD_v2", address, values.ctypes, size)
            driver.call("cuCtxSynchronize")

        return milliseconds(lambda: on_gpu.data, rounds), milliseconds(decode_and_upload, rounds)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--fields", type=int, default=128)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    print(f"Median of {options.rounds} reads of {options.fields} fields, on {gribzarr.threads()} threads\n")
    print("| File | Points | Bytes | Seek points | CUDA | CPU and upload | Ratio |")
    print("|---|--:|--:|---|--:|--:|--:|")
    for path in sorted(options.folder.iterdir()):
        encoded = path.read_bytes()
        with tempfile.TemporaryDirectory() as folder:
            with open(Path(folder) / "fields.grib", "wb") as file:
                file.writelines(at_step(encoded, step) for step in range(options.fields))
            for seek_points in (False, True):
                gpu, cpu = (
                    time / options.fields for time in compare(Path(folder), seek_points, options.rounds)
                )
                sizes = f"{gribzarr.decode(encoded).size:,} | {len(encoded):,}"
                print(f"| {path.stem} | {sizes} | {seek_points} | {gpu:.3f} | {cpu:.3f} | {cpu / gpu:.1f} |")


if __name__ == "__main__":
    main()
