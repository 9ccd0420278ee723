"""`gribzarr.decode` on one thread beside ecCodes and gribberish, each allocating its result."""

import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import eccodes
import gribberish
import numpy as np
from archives import handles
from harness import Row, best_time

import gribzarr

LARGE = 200_000
# So that a file of many like fields does not outweigh the others.
FIELDS_OF_A_KIND_IN_A_FILE = 4
MISSING = 9.999e20
RUN_LENGTH = "grid_run_length"
# By the start of ecCodes' packingType: the row's name, and its target.
PACKINGS = {
    "grid_simple": ("simple", "10x"),
    "grid_complex": ("complex", "10x"),
    "grid_ccsds": ("CCSDS", "7x"),
    "grid_png": ("PNG", "6x"),
    "grid_second_order": ("second-order", "5x"),
    RUN_LENGTH: ("run-length", "5x"),
    "grid_jpeg": ("JPEG2000", "4x"),
}


@dataclass
class Timing:
    source: str
    packing: str
    points: int
    is_constant: bool
    ours: float
    peers: dict[str, float]

    @property
    def theirs(self) -> float:
        return min(self.peers.values())


def by_eccodes(message: bytes) -> np.ndarray:
    handle = eccodes.codes_new_from_message(message)
    try:
        eccodes.codes_set(handle, "missingValue", MISSING)
        return eccodes.codes_get_values(handle)
    finally:
        eccodes.codes_release(handle)


def by_gribberish(message: bytes) -> np.ndarray:
    return gribberish.parse_grib_array(message, 0)


def agree(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Equal to float32's rounding, in any order, since the peers undo no scanning mode."""
    ours, theirs = ours.ravel(), np.where(theirs == MISSING, np.nan, theirs).astype("f4").ravel()
    if ours.size != theirs.size or np.array_equal(ours, theirs, equal_nan=True):
        return ours.size == theirs.size
    return np.allclose(np.sort(ours), np.sort(theirs), rtol=1e-5, atol=0, equal_nan=True)


def quickest(decode, message: bytes) -> float:
    return best_time(lambda: decode(message), budget=0.03, most=15)


def time_field(source: str, packing: str, message: bytes) -> Timing | None:
    values = gribzarr.decode(message, mask_sentinels=False)
    peers = {}
    for name, decode in {"ecCodes": by_eccodes, "gribberish": by_gribberish}.items():
        try:
            theirs = decode(message)
        except BaseException as error:  # a panic in Rust is no Exception
            if isinstance(error, KeyboardInterrupt):
                raise
            continue
        # A peer's time counts only where its values are right.
        if agree(values, theirs):
            peers[name] = quickest(decode, message)
        elif name == "ecCodes":
            print(f"{source}: ecCodes gives other values, so this field is left out", file=sys.stderr)
            return None
    is_constant = not np.nanmin(values, initial=np.inf) < np.nanmax(values, initial=-np.inf)
    ours = quickest(gribzarr.decode, message)
    return Timing(source, packing, values.size, is_constant, ours, peers) if peers else None


def with_plain_product(message: bytes) -> bytes:
    """A GRIB2 message with template 4.0 for its own, so that peers that lack that one can decode it."""

    def product(encoded: bytes) -> slice:
        at = 16
        while encoded[at + 4] != 4:
            at += int.from_bytes(encoded[at : at + 4])
        return slice(at, at + int.from_bytes(encoded[at : at + 4]))

    sample, changed = (
        eccodes.codes_get_message(eccodes.codes_grib_new_from_samples("GRIB2")),
        bytearray(message),
    )
    changed[product(message)] = sample[product(sample)]
    changed[8:16] = len(changed).to_bytes(8)
    return bytes(changed)


def timings(real: Path, only: str) -> Iterator[Timing]:
    for path in sorted(path for path in real.rglob("*") if path.is_file()):
        seen: dict[tuple[str, int], int] = defaultdict(int)
        try:
            if gribzarr.index(path).problems or path.suffix in (".gz", ".bz2"):
                continue
            for handle in handles(path):
                kind = eccodes.codes_get(handle, "packingType"), eccodes.codes_get_size(handle, "values")
                seen[kind] += 1
                if only in kind[0] and seen[kind] <= (FIELDS_OF_A_KIND_IN_A_FILE if kind[1] >= LARGE else 1):
                    timing = time_field(
                        str(path.relative_to(real)), kind[0], eccodes.codes_get_message(handle)
                    )
                    yield from [timing] if timing else []
        except gribzarr.GribzarrError:
            continue
        except eccodes.CodesInternalError:
            # JMA's run-length fields have a product template of its own.
            message = path.read_bytes()
            if only in RUN_LENGTH and gribzarr.index(path).keys("packingType").values.tolist() == [
                [RUN_LENGTH]
            ]:
                timing = time_field(str(path.relative_to(real)), RUN_LENGTH, with_plain_product(message))
                yield from [timing] if timing else []


def rows(real: Path, only: str = "", verbose: bool = False) -> Iterator[Row]:
    threads = gribzarr.threads()
    gribzarr.set_threads(1)
    found = list(timings(real, only))
    gribzarr.set_threads(threads)
    for prefix, (name, target) in PACKINGS.items():
        large = [
            it for it in found if it.packing.startswith(prefix) and it.points >= LARGE and not it.is_constant
        ]
        if large:
            ours = statistics.geometric_mean(it.ours for it in large)
            theirs = statistics.geometric_mean(it.theirs for it in large)
            peer = statistics.mode(min(it.peers, key=it.peers.__getitem__) for it in large)
            yield Row(f"{name} ({len(large)})", ours, f"mostly {peer}", theirs, target)
    found.sort(key=lambda it: it.theirs / it.ours)
    slower = sum(it.theirs < it.ours for it in found)
    yield Row("Fields of any size that a peer decodes sooner", f"{slower} of {len(found)}", target="0")
    for it in found if verbose else []:
        work = f"{it.source}, {it.packing}, {it.points} points"
        yield Row(work, it.ours, min(it.peers, key=it.peers.__getitem__), it.theirs, "1x")
