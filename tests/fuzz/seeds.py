"""Write small first inputs for the fuzz targets: `python seeds.py OUTPUT [GRIB_FILE ...]`.

ecCodes makes a field in each packing that it writes. Small fields of the given files are added.
"""

import contextlib
import gzip
import hashlib
import io
import itertools
import lzma
import struct
import sys
import tarfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

import eccodes
import numpy as np

MAX_BYTES = 16_384
MAX_POINTS = 65_535
GRIB2_TARGETS = {
    **dict.fromkeys([0, 1, 4, 61], "simple"),
    **dict.fromkeys([2, 3], "complex"),
    **dict.fromkeys([50, 51, 53, 50000], "spectral"),
    **dict.fromkeys([50001, 50002], "second_order"),
    **{40: "jpeg2000", 41: "png", 42: "ccsds", 200: "run_length"},
}
GRIB1_TARGETS = ["simple", "second_order", "spectral", "spectral"]
IN_BOTH_EDITIONS = ["simple", "ieee", "simple_matrix", "second_order", "second_order_SPD3"]
IN_GRIB2 = ["complex", "complex_spatial_differencing", "jpeg", "png", "ccsds", "simple_log_preprocessing"]


def made_fields() -> Iterator[int]:
    random = np.random.default_rng(0)
    packings = [(1, name) for name in IN_BOTH_EDITIONS] + [(2, name) for name in IN_BOTH_EDITIONS + IN_GRIB2]
    shapes = [(7, 9, 5), (20, 33, 12), (12, 17, 24), (90, 100, 11)]
    for (edition, packing), (rows, columns, width), has_bitmap in itertools.product(packings, shapes, [0, 1]):
        handle = eccodes.codes_grib_new_from_samples(f"regular_ll_sfc_grib{edition}")
        values = np.cumsum(random.normal(size=rows * columns)).clip(-5, None) + 9
        if has_bitmap:
            values[random.random(values.size) < 0.2] = eccodes.codes_get(handle, "missingValue")
        keys = {"Ni": columns, "Nj": rows, "bitsPerValue": width, "bitmapPresent": has_bitmap}
        eccodes.codes_set_key_vals(handle, keys)
        eccodes.codes_set_values(handle, values)
        # ecCodes cannot write a PNG image that is larger than its pixels.
        with contextlib.suppress(eccodes.DecodingError):
            eccodes.codes_set(handle, "packingType", f"grid_{packing}")
            yield handle


def read_fields(path: str) -> Iterator[int]:
    with open(path, "rb") as file:
        try:
            yield from itertools.islice(iter(lambda: eccodes.codes_grib_new_from_file(file), None), 2)
        except eccodes.CodesInternalError as error:
            print(f"{path}: {error}")


def decoder_input(handle: int) -> tuple[str, bytes]:
    """A target, and the field in the layout that src/lib.rs describes."""
    message = eccodes.codes_get_message(handle)

    def get(key: str) -> int:
        return int(eccodes.codes_get(handle, key, int)) if eccodes.codes_is_defined(handle, key) else 0

    def section(number: int) -> bytes:
        return bytes(message[get(f"offsetSection{number}") :][: get(f"section{number}Length")])

    points, rows, has_bitmap = get("numberOfDataPoints"), get("Nj"), get("bitmapPresent")
    if rows * get("Ni") != points:
        rows = 1
    if get("edition") == 1:
        grid, header, bitmap, data = (section(number) for number in (2, 1, 3, 4))
        target = GRIB1_TARGETS[data[3] >> 6]
    else:
        grid, header, bitmap, data = section(3), section(5), section(6), section(7)[5:]
        target = GRIB2_TARGETS[get("dataRepresentationTemplateNumber")]
    flags = (get("edition") == 1) | has_bitmap << 1
    bitmap = bitmap[6:][: has_bitmap * -(-points // 8)]
    return target, lay_out(flags, (rows, points // rows), grid, header, bitmap + data)


def lay_out(flags: int, shape: tuple[int, int], grid: bytes, header: bytes, bulk: bytes) -> bytes:
    return struct.pack(">BHHB32sB8xH", flags, *shape, 0, grid, 8, len(header)) + header + bulk


def run_length_input() -> bytes:
    """Two levels in runs of 300 and 1, and then 99 missing values."""
    header = struct.pack(">5xIHBHHBHH", 400, 200, 8, 2, 2, 1, 10, 20)
    return lay_out(0, (20, 20), b"", header, bytes([1, 49, 4, 2, 0, 101]))


def wrapped(message: bytes) -> Iterator[bytes]:
    """The message compressed, and in a zip and a tar."""
    zipped, tarred = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(zipped, "w") as container:
        container.writestr("stored", message)
        container.writestr("deflated", message, zipfile.ZIP_DEFLATED)
    with tarfile.open(fileobj=tarred, mode="w") as tar:
        for content in message, gzip.compress(message):
            entry = tarfile.TarInfo("field")
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    yield from (
        zipped.getvalue(),
        tarred.getvalue(),
        gzip.compress(tarred.getvalue()),
        lzma.compress(message),
    )


def write(folder: Path, content: bytes) -> None:
    if len(content) <= MAX_BYTES:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / hashlib.sha256(content).hexdigest()[:16]).write_bytes(content)


def main(output: Path, files: list[str]) -> None:
    write(output / "run_length", run_length_input())
    for content in wrapped(eccodes.codes_get_message(next(made_fields()))):
        write(output / "scanner", content)
    samples = map(eccodes.codes_grib_new_from_samples, ["sh_ml_grib1", "sh_ml_grib2", "lambert_bf_grib2"])
    for handle in itertools.chain(made_fields(), samples, *map(read_fields, files)):
        write(output / "scanner", eccodes.codes_get_message(handle))
        # The headers of a large field are as good a start as those of a small one.
        write(output / "scanner", eccodes.codes_get_message(eccodes.codes_clone(handle, headers_only=True)))
        if eccodes.codes_get(handle, "numberOfDataPoints") in range(1, MAX_POINTS + 1):
            target, content = decoder_input(handle)
            write(output / target, content)
        eccodes.codes_release(handle)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
