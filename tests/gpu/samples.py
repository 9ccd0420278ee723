"""Writes the GRIB files that the CUDA tests read, so that a GPU machine needs no encoder.

`kernels/<packing>-<case>.grib` are single messages for which there are kernels, `others/` those that
the CPU decodes, and the other folders collections.
"""

import itertools
import struct
import sys
from pathlib import Path

import imagecodecs
import numpy as np
from fixtures import assemble, message, sections, write

# Not a whole number of tiles, warps, CCSDS blocks or bytes of a bitmap.
SHAPE = (67, 101)
POINTS = SHAPE[0] * SHAPE[1]


def weather(rng, shape=SHAPE, missing=0.0):
    """A smooth field with noise, a plateau at each extreme and, if asked for, gaps."""
    rows, columns = np.indices(shape)
    waves = np.sin(rows / 9 + rng.random()) * np.cos(columns / 13) * 30
    values = 280 + np.clip(waves + rng.normal(0, 0.3, shape), -20, 25)
    return np.where(rng.random(shape) < missing, np.nan, values)


def pack_bits(numbers, widths):
    """Big-endian numbers end to end, padded to a byte."""
    numbers, places = np.asarray(numbers, "u8")[:, None], np.arange(32, dtype="u8")[::-1]
    is_kept = places < np.broadcast_to(widths, len(numbers))[:, None]
    return np.packbits((numbers >> places & 1).astype("u1")[is_kept]).tobytes()


def repack(base, template, width, parameters, data):
    """`base` with another packing, in which each value is its integer."""
    parts = dict(sections(base))
    scale = struct.pack(">HfHHBB", template, 0, 0, 0, width, 0)
    for number, body in [(5, parts[5][5:9] + scale + parameters), (7, data)]:
        parts[number] = struct.pack(">IB", 5 + len(body), number) + body
    return assemble(base, *parts.values())


def complex_message(integers, lengths, order, is_missing=None, codes=0):
    """Complex packing of a grid of integers in groups of these lengths, which ecCodes cannot be told."""
    flat = integers.ravel()
    is_missing = np.zeros(flat.size, bool) if is_missing is None else is_missing.ravel()
    present = flat[~is_missing]
    differences = np.diff(present, order)
    bias = int(differences.min()) if order else 0
    numbers = np.zeros_like(flat)
    # What the groups hold for the first values must be ignored.
    numbers[~is_missing] = np.concatenate([np.arange(order) + 3, differences - bias])
    reference_width = int(numbers.max() + codes).bit_length()
    references, widths, packed = [], [], []
    for start, end in itertools.pairwise(np.cumsum([0, *lengths])):
        group, gaps = numbers[start:end], is_missing[start:end]
        kept = group[~gaps]
        spread = int(np.ptp(kept)) if kept.size else 0
        is_constant = spread == 0 and kept.size in (0, group.size)
        widths.append(0 if is_constant else (spread + codes).bit_length())
        references.append(kept.min() if kept.size else 2**reference_width - 1 - start % max(codes, 1))
        marks = 2 ** widths[-1] - 1 - np.arange(group.size) % max(codes, 1)
        packed.append(np.where(gaps, marks, group - references[-1]))
    descriptors = [*present[:order], abs(bias) | (bias < 0) << 31] if order else []
    length_width = int(max(lengths)).bit_length()
    tables = [(descriptors, 32), (references, reference_width), (widths, 6), (lengths, length_width)]
    data = b"".join(
        pack_bits(*table) for table in [*tables, (np.concatenate(packed), np.repeat(widths, lengths))]
    )
    parameters = struct.pack(
        ">BBIIIBBIBIB", 1, codes, 0, 0, len(lengths), 0, 6, 0, 1, lengths[-1], length_width
    )
    parameters += bytes([order, 4] if order else [])
    return repack(message(integers), 3 if order else 2, reference_width, parameters, data)


def group_lengths(rng, longest, points=POINTS):
    """Lengths that add up to `points`, some of them 0."""
    ends = np.cumsum(rng.integers(0, longest + 1, 4 * points // longest + 64))
    return np.diff([0, *ends[ends < points], points])


def complex_cases(rng):
    integers = (weather(rng) * 40).astype("i8")
    gaps = rng.random(SHAPE) < 0.2
    # The first two values that are present lie in different tiles, neither of them the first.
    gaps.flat[:4200] = True
    gaps.flat[2100] = False
    for order in (0, 1, 2):
        for name, longest in [("tiny", 3), ("usual", 40), ("long", 3000)]:
            yield f"{name}-{order}", complex_message(integers, group_lengths(rng, longest), order)
        for codes in (1, 2):
            yield (
                f"gaps-{order}-{codes}",
                complex_message(integers, group_lengths(rng, 20), order, gaps, codes),
            )
    yield "empty-groups", complex_message(integers, [0] * 3000 + [5] + [0] * 3000 + [POINTS - 5, 0], 2)
    yield "32-bits", complex_message(rng.integers(0, 2**32, SHAPE), group_lengths(rng, 40), 0)
    # More tiles than one block scans at once.
    large = weather(rng, (701, 801))
    yield "large", message(large, packing="grid_complex_spatial_differencing", bits=10)


def ccsds_message(integers, width, flags=8, block_size=32, interval=16):
    """libaec's coding of a grid of integers; `flags` are those of the template."""
    samples = integers.astype("u1" if width <= 8 else "u2" if width <= 16 else "u4").ravel()
    options = {"bitspersample": width, "flags": flags, "blocksize": block_size, "rsi": interval}
    # libaec's encoder does not pad, so each interval is coded alone.
    pieces = np.split(samples, range(0, samples.size, block_size * interval)[1:]) if flags & 32 else [samples]
    data = b"".join(imagecodecs.aec_encode(piece, out=8 * piece.size + 512, **options) for piece in pieces)
    return repack(message(integers), 42, width, struct.pack(">BBH", flags, block_size, interval), data)


def ccsds_cases(rng):
    def mixture(width):
        """Stretches that suit each kind of block: zeros, pairs, splits and plain samples."""
        top = 2**width - 1
        noise = np.repeat(rng.choice([0, 0, 0.3, 2, top / 64, top], POINTS // 300 + 1), 300)[:POINTS]
        level = np.repeat(rng.choice([0, top // 2, top], POINTS // 700 + 1), 700)[:POINTS]
        return np.clip(level + np.rint(rng.normal(0, noise)), 0, top).astype("i8").reshape(SHAPE)

    for width, block_size in zip((1, 3, 8, 12, 16, 24, 32), itertools.cycle((8, 16, 32, 64))):
        yield f"{width}-bits", ccsds_message(mixture(width), width, block_size=block_size)
        yield f"{width}-bits-raw", ccsds_message(mixture(width), width, flags=0, block_size=block_size)
    yield "signed", ccsds_message(mixture(16), 16, flags=9)
    yield "restricted", ccsds_message(mixture(2), 2, flags=24)
    yield "padded", ccsds_message(mixture(12), 12, flags=40)
    yield "one-block-intervals", ccsds_message(mixture(12), 12, block_size=8, interval=1)
    sparse = np.where(rng.random(SHAPE) < 0.001, 9, 0)
    yield "zero-runs", ccsds_message(sparse, 8, block_size=8, interval=200)


PACKINGS = {"simple": "grid_simple", "complex": "grid_complex_spatial_differencing", "ccsds": "grid_ccsds"}


def scanning(mode):
    """The keys of a scanning mode, with the corners that go with it."""
    north, south, west, east = 50, 50 - 0.05 * (SHAPE[0] - 1), 10, 10 + 0.05 * (SHAPE[1] - 1)
    latitudes, longitudes = (
        (north, south)[:: -1 if mode & 0x40 else 1],
        (west, east)[:: -1 if mode & 0x80 else 1],
    )
    corners = itertools.product(("latitude", "longitude"), ("First", "Last"))
    names = [f"{axis}Of{corner}GridPointInDegrees" for axis, corner in corners]
    return {"scanningMode": mode, **dict(zip(names, latitudes + longitudes, strict=True))}


def kernel_cases(rng):
    for kind, packing in PACKINGS.items():
        yield f"{kind}-decimal", message(weather(rng), packing=packing, decimalScaleFactor=2)
        yield f"{kind}-bitmap", message(weather(rng, missing=0.3), packing=packing)
        yield f"{kind}-tiny", message(weather(rng, (2, 3)), packing=packing)
        for mode in (0x10, 0x20, 0xF0):
            yield (
                f"{kind}-scan-{mode:x}",
                message(weather(rng, missing=0.1), packing=packing, **scanning(mode)),
            )
    for bits in (1, 7, 24, 32):
        yield f"simple-{bits}-bits", message(weather(rng), bits=bits)
    yield "simple-constant", message(np.full(SHAPE, 2.5))
    yield "simple-grib1", message(weather(rng), edition=1, bits=11, decimalScaleFactor=1)
    yield "simple-grib1-bitmap", message(weather(rng, (64, 128), missing=0.5), edition=1)
    codes = np.where(rng.random(SHAPE) < 0.3, rng.choice([-1, -3], SHAPE), 7)
    mrms = {"centre": 161, "discipline": 209, "parameterCategory": 6, "parameterNumber": 1}
    yield "simple-sentinels", message(codes, **mrms)
    yield from ((f"complex-{name}", case) for name, case in complex_cases(rng))
    yield from ((f"ccsds-{name}", case) for name, case in ccsds_cases(rng))


def write_samples(folder):
    folder, rng = Path(folder), np.random.default_rng(7)
    for name, encoded in kernel_cases(rng):
        write(folder / "kernels" / f"{name}.grib", encoded)
    for packing in ("grid_ieee", "grid_png", "grid_jpeg", "grid_second_order"):
        write(folder / "others" / f"{packing}.grib", message(weather(rng), packing=packing))
    # Too wide for the kernels, and more than one piece to upload.
    write(folder / "others" / "wide.grib", message(weather(rng, (500, 600)), bits=40))
    # Samples of ten bits, in a field that says they have nine.
    parts = dict(sections(encoded := ccsds_message(np.full(SHAPE, 600), 16, flags=0)))
    write(folder / "too-large.grib", repack(encoded, 42, 9, parts[5][21:], parts[7][5:]))

    # One variable in every packing and scanning mode, with one field absent.
    kinds = itertools.cycle(itertools.product((0, 0x40, 0x80, 0xE0, 0x10), [*PACKINGS.values(), "grid_png"]))
    for step, level in list(itertools.product(range(7), (500, 700, 850)))[:-1]:
        mode, packing = next(kinds)
        values = weather(rng, missing=step % 2 / 4)
        encoded = message(values, packing=packing, step=step, level=level, **scanning(mode))
        write(folder / "mixed" / f"{step}-{level}.grib", encoded)
    write(folder / "large" / "ccsds.grib", message(weather(rng, (400, 600)), packing="grid_ccsds"))
    return folder


def write_benchmark(folder):
    """Fields of the sizes of a quarter-degree global grid and of NBM's, at about six bits a value."""
    rng, small, large = np.random.default_rng(8), (721, 1440), (1597, 2345)
    for kind, shape, bits in [
        ("simple", small, 12),
        ("complex", small, 11),
        ("complex", large, 10),
        ("ccsds", small, 12),
    ]:
        encoded = message(weather(rng, shape), packing=PACKINGS[kind], bits=bits)
        write(Path(folder) / f"{kind}-{shape[0] * shape[1] / 1e6:.1f}M.grib2", encoded)


if __name__ == "__main__":
    write_samples(Path(sys.argv[1]) / "samples")
    write_benchmark(Path(sys.argv[1]) / "fields")
