"""Times gribzarr beside ecCodes, cfgrib, gribberish and kerchunk, and checks that results are equal.

    bash .ci/setup bench && .venv/bin/python benches/run.py FOLDER_OF_REAL_FILES

docs/performance.md gives the method, and the files that the archives are made from.
"""

import argparse
import importlib.metadata
import os
import tempfile
import warnings
from pathlib import Path

import decoding
import indexing
import reading
import remote
import scale
from harness import HEADING

import gribzarr

PARTS = {
    "decoding": lambda given: decoding.rows(given.real, given.packing, given.verbose),
    "indexing": lambda given: indexing.rows(given.real, given.scratch),
    "fields": lambda given: reading.whole_fields(given.real, given.scratch),
    "small": lambda given: reading.small_fields(given.real, given.scratch),
    "cutouts": lambda given: reading.cutouts(given.real, given.scratch),
    "remote": lambda given: remote.rows(given.real, given.scratch),
    "scale": lambda given: scale.rows(given.scratch),
}


def run(given: argparse.Namespace) -> None:
    packages = ("gribzarr", "eccodes", "cfgrib", "gribberish", "kerchunk", "icechunk", "xarray", "zarr")
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages))
    print(f"{os.cpu_count()} cores, {gribzarr.instruction_set()}")
    for name in given.only or PARTS:
        print(f"\n{name}\n\n{HEADING}")
        try:
            for row in PARTS[name](given):
                print(row, flush=True)
        except FileNotFoundError as error:
            print(f"Skipped: {error}")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("real", type=Path, help="a folder of real GRIB files")
    parser.add_argument("--only", nargs="+", choices=PARTS, help="run only these parts")
    parser.add_argument("--packing", default="", help="decode only packings whose ecCodes name holds this")
    parser.add_argument("--verbose", action="store_true", help="list every decoded field")
    parser.add_argument(
        "--scratch", type=Path, help="keep the archives (5 GB) in this folder, for another run"
    )
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary:
        given.real, given.scratch = given.real.resolve(), (given.scratch or Path(temporary)).resolve()
        given.scratch.mkdir(parents=True, exist_ok=True)
        run(given)


if __name__ == "__main__":
    main()
