"""Times `gribzarr export` on a synthetic archive, beside kerchunk's own Parquet writer.

    python benches/export.py FOLDER [--references 1000000] [--formats kerchunk-parquet ...] [--peer]

FOLDER keeps the archive and its index between runs. Each export is a new process, timed whole.
"""

import argparse
import json
import os
import shutil
import struct
import subprocess
import sys
import time
from datetime import datetime, timedelta
from pathlib import Path

PARAMETERS = [(0, 0), (0, 2), (1, 0), (1, 1), (1, 22), (2, 2), (2, 3), (2, 8), (2, 10), (3, 5)]
LEVELS = range(2000, 100_001, 2000)
STEPS = range(10)
FIELDS_A_FILE = len(PARAMETERS) * len(LEVELS)
ENDINGS = {"kerchunk-parquet": "parquet", "kerchunk-json": "json", "icechunk": "icechunk"}


def section(number: int, body: bytes) -> bytes:
    return struct.pack(">IB", len(body) + 5, number) + body


def message(run: datetime, step: int, parameter: tuple[int, int], pascals: int, padding: int) -> bytes:
    """A field of 2 by 2 points, padded so that offsets are as irregular as real ones."""
    date = struct.pack(">HBBBBB", run.year, run.month, run.day, run.hour, 0, 0)
    corners = struct.pack(">IIBIIIIB", 10**6, 0, 48, 0, 10**6, 10**6, 10**6, 0)
    surfaces = struct.pack(">BBIBBI", 100, 0, pascals, 255, 255, 2**32 - 1)
    sections = [
        section(1, struct.pack(">HHBBB", 7, 0, 2, 1, 1) + date + b"\0\1"),
        section(3, struct.pack(">BIBBHB15xIIII", 0, 4, 0, 0, 0, 6, 2, 2, 0, 2**32 - 1) + corners),
        section(4, struct.pack(">HHBBBBBHBBI", 0, 0, *parameter, 2, 0, 96, 0, 0, 1, step) + surfaces),
        section(5, struct.pack(">IHfHHBB", 4, 0, pascals, 0, 0, 8, 0)),
        section(6, b"\xff"),
        section(7, bytes(range(4 + padding))),
    ]
    body = b"".join(sections) + b"7777"
    return b"GRIB\0\0\0\2" + struct.pack(">Q", len(body) + 16) + body


def make_index(folder: Path, references: int) -> Path:
    index, archive = folder / "archive.gribzarr", folder / "archive"
    if not index.exists():
        archive.mkdir(parents=True, exist_ok=True)
        for number in range(references // FIELDS_A_FILE):
            run, step = (
                datetime(2020, 1, 1) + timedelta(hours=6 * (number // len(STEPS))),
                number % len(STEPS),
            )
            fields = [(parameter, level) for level in LEVELS for parameter in PARAMETERS]
            messages = [message(run, step, *field, hash((number, field)) % 32) for field in fields]
            (archive / f"{run:%Y%m%d%H}.f{step:03}.grib2").write_bytes(b"".join(messages))
        subprocess.run([sys.executable, "-m", "gribzarr", "index", archive, "-o", index], check=True)
    return index


def export(index: Path, output: Path) -> str:
    shutil.rmtree(output, ignore_errors=True)
    start = time.perf_counter()
    command = [sys.executable, "-m", "gribzarr", "export", str(index), str(output), "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        report = json.load(process.stdout)
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - start
    size = sum(path.stat().st_size for path in [output, *output.rglob("*")] if path.is_file())
    return (
        f"{report['references']} references in {seconds:.2f} s, "
        f"{usage.ru_maxrss >> 10} MiB of memory, {size / 1e6:.1f} MB written"
    )


def kerchunk_seconds(references: Path, output: Path) -> float:
    """kerchunk starts from references that are already in memory."""
    from kerchunk.df import refs_to_dataframe

    loaded = json.loads(references.read_text())
    del loaded["refs"][".zmetadata"]
    start = time.perf_counter()
    refs_to_dataframe(loaded, str(output))
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--references", type=int, default=1_000_000)
    parser.add_argument("--formats", nargs="*", choices=ENDINGS, default=list(ENDINGS))
    parser.add_argument("--peer", action="store_true", help="also time kerchunk, from the JSON export")
    arguments = parser.parse_args()
    folder = arguments.folder / str(arguments.references)
    index = make_index(folder, arguments.references)
    for name in arguments.formats:
        print(f"{name}: {export(index, folder / f'export.{ENDINGS[name]}')}", flush=True)
    if arguments.peer:
        seconds = kerchunk_seconds(folder / "export.json", folder / "kerchunk.parquet")
        print(f"kerchunk.df.refs_to_dataframe: {seconds:.2f} s")


if __name__ == "__main__":
    main()
