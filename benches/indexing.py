"""Indexing beside the peers' scanners, and start-up."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import eccodes
import gribberish
from archives import find, handles, hourly_copies
from gribberish.virtualizarr import GribberishParser
from harness import Row, best_time
from kerchunk.grib2 import scan_grib
from obspec_utils.registry import ObjectStoreRegistry
from obstore.store import LocalStore
from reading import SMALL_FIELD, large_archive

import gribzarr

COPIES = 200
IDENTITY = ("paramId", "typeOfLevel", "level", "dataDate", "dataTime", "step")


def by_gribberish_parser(path: Path) -> object:
    """Its VirtualiZarr parser, which makes references in memory."""
    return GribberishParser()(path.as_uri(), ObjectStoreRegistry({"file://": LocalStore()}))


def by_gribberish_headers(path: Path) -> object:
    """Only the first step of that parser, which makes no references."""
    return gribberish.parse_grib_dataset(path.read_bytes(), encode_coords=True)


def by_kerchunk(path: Path) -> object:
    return scan_grib(str(path))


def by_eccodes(path: Path) -> object:
    return [[eccodes.codes_get(handle, key) for key in IDENTITY] for handle in handles(path)]


def bytes_read() -> int:
    return int(Path("/proc/self/io").read_text().split()[1])


def rows(real: Path, scratch: Path) -> Iterator[Row]:
    paths = hourly_copies(scratch / "nam", find(real, SMALL_FIELD).read_bytes(), COPIES)
    outputs = Path(tempfile.mkdtemp(dir=scratch))

    def index() -> gribzarr.Index:
        return gribzarr.index(scratch / "nam", tempfile.mkdtemp(dir=outputs))

    made, ours = index(), best_time(index, most=10)
    fields = len(made.fields())
    assert fields == COPIES * len(by_eccodes(paths[0]))
    references = {"gribberish's parser": by_gribberish_parser, "kerchunk": by_kerchunk}
    headers = {"gribberish": by_gribberish_headers, "ecCodes": by_eccodes}
    for work, peers, target in [
        (f"Index {fields:,} NAM fields to disk", references, "100x"),
        ("The same, while the peer only reads headers", headers, ""),
    ]:
        peer, scan = min(peers.items(), key=lambda it: best_time(lambda: it[1](paths[0]), 0.2))
        yield Row(work, ours, peer, best_time(lambda scan=scan: [scan(path) for path in paths]), target)
    if sys.platform == "linux":
        large = large_archive(real, scratch, "HRRR").paths
        before = bytes_read()
        gribzarr.index(large)
        share = (bytes_read() - before) / sum(path.stat().st_size for path in large)
        yield Row("Share of the HRRR archive read to index it", f"{share:.2%}", target="1%")
    starts = {
        "`gribzarr info` on the NAM index": [sys.executable, "-m", "gribzarr", "info", made.location],
        "Start Python and `import gribzarr`": [sys.executable, "-c", "import gribzarr"],
    }
    for work, line in starts.items():
        yield Row(work, best_time(lambda line=line: subprocess.check_output(line), most=10), target="50 ms")
    shutil.rmtree(outputs)
