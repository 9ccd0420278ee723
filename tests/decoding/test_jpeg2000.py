"""JPEG2000 packing, against OpenJPEG."""

import csv
import os
import re
import struct
import subprocess
import sys

import deep_jpeg2000
import eccodes
import fixtures
import numpy as np
import openjpeg
import pytest
import xarray as xr

import gribzarr
from gribzarr.errors import GribzarrError

SOT, SOD, EOC = b"\xff\x90", b"\xff\x93", b"\xff\xd9"


def image(shape, bits=12, seed=0):
    """Smooth, flat and noisy areas, and spikes to both ends of the range."""
    random, top = np.random.default_rng(seed), (1 << bits) - 1
    y, x = np.indices(shape)
    smooth = np.sin(x / 17 + seed) * np.cos(y / 11)
    values = np.clip(0.3 + 0.5 * smooth + random.normal(0, 0.1, shape) * np.maximum(smooth, 0) ** 4, 0, 1)
    values = np.where(random.random(shape) < 0.003, random.integers(0, 2, shape), values)
    return np.rint(values * top).astype("i8")


def wrap(data, shape, bits=12, template=40):
    """A message whose values are the samples of a codestream."""
    blank = fixtures.message(np.zeros(shape))
    packing = struct.pack(">IBIHfHHBBBB", 23, 5, np.prod(shape), template, 0, 0, 0, bits, 0, 0, 255)
    replaced = {5: packing, 7: struct.pack(">IB", 5 + len(data), 7) + data}
    return fixtures.assemble(blank, *(replaced.get(number, old) for number, old in fixtures.sections(blank)))


def decode(data, shape, bits=12):
    return gribzarr.decode(wrap(data, shape, bits), dtype="f8")


def check(data, irreversible=False):
    expected = openjpeg.decode(data)
    error = abs(decode(data, expected.shape) - expected)
    if irreversible:
        assert error.max() <= 1
        assert error.sum() <= 2 + 0.05 * error.size
    else:
        assert not error.any()


def random_case(seed, largest=150):
    """A shape and a codestream with a random choice of every option."""
    random = np.random.default_rng(seed)

    def pick(*choices):
        return choices[random.integers(len(choices))]

    def pair(low, high):
        return tuple(random.integers(low, high, 2).tolist())

    shape, levels, bits = pair(32, largest), pick(0, 1, 2, 3, 4), pick(4, 8, 12)
    options = {
        "levels": levels,
        "block": pick((4, 4), (8, 16), (32, 32), (64, 64), (256, 4), (4, 128)),
        "style": pick(0, int(random.integers(64))),
        "order": pick(*openjpeg.ORDERS),
        "rates": pick((0,), (20, 8, 0), (12, 5)),
        "irreversible": pick(False, False, True),
        "precincts": pick((), [(1 << x, 1 << y) for x, y in (pair(3, 7) for _ in range(levels + 1))]),
        "origin": pick((0, 0), pair(0, 16)),
        "spacing": pick((1, 1), (1, 1), (2, 3)),
        "tile": pick(None, pair(64, 100)),
        "markers": pick(False, True),
        "jp2": pick(False, True),
    }
    if 4 in options["block"]:
        # So many terminations overrun the room that OpenJPEG allows for its output.
        options["style"] &= ~openjpeg.TERMINATE
    return shape, openjpeg.encode(image(shape, bits, seed), bits, **options), options["irreversible"]


def divide(data):
    """The marker segments of the main header, and the packets, of a codestream of one tile-part."""
    segments, at = [], 2
    while data[at : at + 2] != SOT:
        end = at + 2 + int.from_bytes(data[at + 2 : at + 4])
        segments.append(data[at:end])
        at = end
    return {piece[1]: piece for piece in segments}, data[at + 14 : -2]


def segment(marker, contents):
    return struct.pack(">BBH", 0xFF, marker, 2 + len(contents)) + contents


def rejoin(main, body, tile_header=b""):
    tile = segment(0x90, struct.pack(">HIBB", 0, 14 + len(tile_header) + len(body), 0, 1))
    return b"\xff\x4f" + b"".join(main.values()) + tile + tile_header + SOD + body + EOC


@pytest.mark.parametrize("style", range(64))
def test_code_block_styles(style):
    samples = image((45, 70), 14, style)
    data = openjpeg.encode(samples, 14, style=style, rates=(10, 4, 0))
    np.testing.assert_array_equal(decode(data, samples.shape), samples)
    check(openjpeg.encode(samples, 14, style=style, rates=(3,)))


@pytest.mark.parametrize("order", openjpeg.ORDERS)
def test_progression_orders(order):
    samples, precincts = image((101, 131)), [(32, 16), (16, 32), (8, 8), (4, 8)]
    tiles = {"tile": (60, 47), "origin": (13, 9), "tile_origin": (5, 2)}
    data = openjpeg.encode(samples, 12, order=order, precincts=precincts, rates=(9, 3, 0), **tiles)
    np.testing.assert_array_equal(decode(data, samples.shape), samples)


@pytest.mark.parametrize("division", [b"R", b"L"])
@pytest.mark.parametrize("order", ["LRCP", "RPCL"])
def test_tile_parts(order, division):
    samples = image((101, 131))
    data = openjpeg.encode(samples, 12, order=order, rates=(9, 3, 0), tile=(80, 64), tile_parts=division)
    assert data.count(SOT + b"\0\x0a") >= 12
    np.testing.assert_array_equal(decode(data, samples.shape), samples)


def test_progression_changes():
    samples, changes = image((70, 90)), [(0, 2, "RPCL"), (2, 4, "LRCP")]
    data = openjpeg.encode(samples, 12, changes=changes, rates=(9, 0), precincts=[(32, 32)])
    assert b"\xff\x5f" in data[:200]
    np.testing.assert_array_equal(decode(data, samples.shape), samples)


@pytest.mark.parametrize("seed", range(150))
def test_any_mixture_of_options(seed):
    check(*random_case(seed)[1:])


@pytest.mark.parametrize("irreversible", [False, True])
@pytest.mark.parametrize("origin", [(0, 0), (1, 1), (3, 6)])
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (2, 1), (3, 3), (1, 70_001), (300, 1), (2, 99), (5, 1100)])
def test_thin_images(shape, origin, irreversible):
    # OpenJPEG holds the levels to the size of a tile, which may be larger than the image.
    options = {"levels": 5, "block": (64, 64), "tile": (1 << 17, 1 << 17), "irreversible": irreversible}
    check(openjpeg.encode(image(shape), 12, origin=origin, **options), irreversible)


@pytest.mark.parametrize("bits", [1, 2, 7, 8, 9, 15, 16, 17, 23, 24])
@pytest.mark.parametrize("signed", [False, True])
def test_depths(bits, signed):
    samples = image((40, 50), bits) - signed * (1 << bits - 1)
    data = openjpeg.encode(samples, bits, signed=signed)
    np.testing.assert_array_equal(decode(data, samples.shape, bits), samples)


@pytest.mark.parametrize("bits", [20, 25, 26, 27, 30, 31, 32])
def test_depths_beyond_openjpeg(bits):
    samples = image((12, 14), bits)
    samples[:4, :6] = np.indices((4, 6)).sum(0) % 2 * ((1 << bits) - 1)
    data = deep_jpeg2000.encode(samples, bits)
    if bits <= 26:
        np.testing.assert_array_equal(openjpeg.decode(data), samples)
    np.testing.assert_array_equal(decode(data, samples.shape, bits), samples)


def test_long_runs_reach_the_most_confident_states():
    samples = np.full((256, 256), 1 << 19)
    samples[::64, ::64], samples[37::64, 51::64], samples[128:] = 0, (1 << 19) + 1, 0
    samples[190::64, 60::64] = 1
    data = openjpeg.encode(samples, 20, levels=0, block=(64, 64))
    np.testing.assert_array_equal(decode(data, samples.shape), samples)


@pytest.mark.parametrize("irreversible", [False, True])
def test_region_of_interest(irreversible):
    main, body = divide(openjpeg.encode(image((60, 60)), 12, irreversible=irreversible))
    check(rejoin(main | {0x5E: segment(0x5E, bytes([0, 0, 3]))}, body), irreversible)


def test_derived_quantization():
    main, body = divide(openjpeg.encode(image((60, 60)), 12, irreversible=True))
    check(rejoin(main | {0x5C: segment(0x5C, bytes([0x41, 20 << 3 | 2, 77]))}, body), irreversible=True)


@pytest.mark.parametrize("place", ["component", "tile", "tile component"])
def test_nearer_parameters_take_precedence(place):
    samples = image((60, 60))
    right, body = divide(openjpeg.encode(samples, 12))
    wrong, _ = divide(openjpeg.encode(samples, 12, levels=1, block=(8, 8), irreversible=True))
    component = segment(0x53, b"\0\0" + right[0x52][9:]) + segment(0x5D, b"\0" + right[0x5C][4:])
    main, tile = {
        "component": (wrong | {0x53: component}, b""),
        "tile": (wrong, right[0x52] + right[0x5C]),
        "tile component": (wrong, wrong[0x52] + component),
    }[place]
    np.testing.assert_array_equal(decode(rejoin(main, body, tile), samples.shape), samples)


@pytest.mark.parametrize("place", ["main", "tile"])
def test_packed_packet_headers(place):
    samples = image((60, 60))
    main, body = divide(openjpeg.encode(samples, 12, markers=True, rates=(8, 0)))
    packet = re.compile(b"(\xff\x91....)(.*?\xff\x92)", re.DOTALL)
    headers, body = b"".join(header for _, header in packet.findall(body)), packet.sub(rb"\1", body)
    marker, headers = (0x60, len(headers).to_bytes(4) + headers) if place == "main" else (0x61, headers)
    packed = segment(marker, b"\0" + headers[:30]) + segment(marker, b"\1" + headers[30:])
    data = rejoin(main | {marker: packed}, body) if place == "main" else rejoin(main, body, packed)
    np.testing.assert_array_equal(openjpeg.decode(data), samples)
    np.testing.assert_array_equal(decode(data, samples.shape), samples)


def test_last_tile_part_of_unstated_length_and_the_old_template_number():
    samples = image((60, 60))
    data = bytearray(openjpeg.encode(samples, 12))
    at = data.index(SOT) + 6
    data[at : at + 4] = bytes(4)
    np.testing.assert_array_equal(gribzarr.decode(wrap(data, samples.shape, template=40000)), samples)


@pytest.mark.parametrize("kind", ["plain", "bitmap", "constant"])
def test_messages_that_eccodes_writes(kind):
    values = np.full((90, 120), 7.0) if kind == "constant" else image((90, 120)) / 7 + 200
    if kind == "bitmap":
        values[image(values.shape, seed=3) < 900] = np.nan
    message = fixtures.message(values, packing="grid_jpeg")
    np.testing.assert_array_equal(gribzarr.decode(message).ravel(), fixtures.reference(message))


@pytest.mark.parametrize("shape", [(2950, 2950), (1, 8_500_000)])
def test_images_larger_than_one_strip(shape):
    y, x = np.ogrid[: shape[0], : shape[1]]
    samples = (x // 37 + y // 23) % 4
    data = openjpeg.encode(samples, 2, levels=5, block=(64, 64), tile=(1 << 24, 1 << 12))
    assert np.array_equal(decode(data, shape).ravel(), samples.ravel())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[2:], "does not start as a codestream"),
        (lambda data: data[:11] + b"\x3b" + data[12:], "59 by 60 samples, but the field has 3600"),
        (lambda data: data[:41] + b"\x03" + data[42:], "3 components"),
        (lambda data: data[:57] + b"\x40" + data[58:], "beyond Part 1"),
    ],
)
def test_errors_name_the_cause(change, cause):
    with pytest.raises(GribzarrError, match=cause):
        decode(change(openjpeg.encode(image((60, 60)), 12)), (60, 60))


def open_field(folder, message):
    path = fixtures.write(folder / "field.grib2", message)
    return xr.open_dataset(path, engine="gribzarr", cache=False)["t"].squeeze()


@pytest.mark.parametrize("seed", range(30))
def test_any_selection_equals_that_part_of_the_whole(tmp_path, seed):
    shape, data, _ = random_case(seed, largest=260)
    message, random = wrap(data, shape), np.random.default_rng(seed)
    if seed % 5 == 0:
        values = np.where(image(shape, seed=seed + 1) < 600, np.nan, image(shape))
        message = fixtures.message(values, packing="grid_jpeg")
    field, whole = open_field(tmp_path, message), gribzarr.decode(message)

    def choose(size):
        start, stop = sorted(random.choice(size + 1, 2, replace=False).tolist())
        choices = [start, slice(start, stop), slice(start, stop, 7), slice(None), random.integers(0, size, 3)]
        return choices[random.integers(len(choices))]

    for _ in range(8):
        rows, columns = map(choose, shape)
        np.testing.assert_array_equal(field[rows, columns].values, whole[rows][..., columns])


def test_a_cutout_leaves_other_code_blocks_alone(tmp_path):
    samples = np.random.default_rng(0).integers(0, 4096, (256, 320))
    data = openjpeg.encode(samples, 12, style=openjpeg.SEGMENTATION)
    # The last bytes are those of the finest detail at the bottom right.
    field = open_field(tmp_path, wrap(data[:-202] + bytes(200) + EOC, samples.shape))
    np.testing.assert_array_equal(field[:200].values, samples[:200])
    np.testing.assert_array_equal(field[:, :200].values, samples[:, :200])
    with pytest.raises(GribzarrError, match="fails its own check"):
        field[250, 310].load()


@pytest.mark.parametrize(("simd", "threads"), [("scalar", "1"), ("avx2", "1"), ("avx512", "3")])
def test_instruction_sets_and_threads_give_equal_bits(tmp_path, simd, threads):
    cases = [random_case(seed)[:2] for seed in range(12)]
    cases.append(((600, 600), openjpeg.encode(image((600, 600), 8), 8, irreversible=True)))
    messages = [wrap(data, shape) for shape, data in cases]
    paths = [fixtures.write(tmp_path / str(index), message) for index, message in enumerate(messages)]
    script = """import gribzarr, sys
for path in sys.argv[1:]: sys.stdout.buffer.write(gribzarr.decode(open(path, "rb").read()).tobytes())"""
    environment = os.environ | {"GRIBZARR_SIMD": simd, "GRIBZARR_THREADS": threads}
    found = subprocess.check_output([sys.executable, "-c", script, *paths], env=environment)
    assert found == b"".join(gribzarr.decode(message).tobytes() for message in messages)


def real_fields(corpus):
    with (corpus / "catalog.tsv").open() as catalog:
        rows = [row for row in csv.DictReader(catalog, delimiter="\t") if "grid_jpeg" in row["packings"]]
    for row in rows:
        with (corpus / row["path"]).open("rb") as file:
            while handle := eccodes.codes_grib_new_from_file(file):
                message = eccodes.codes_get_message(handle)
                eccodes.codes_release(handle)
                if message[7] != 2:
                    continue
                latest = {}
                for number, section in fixtures.sections(message):
                    latest[number] = latest[6] if (number, section[5:6]) == (6, b"\xfe") else section
                    if number == 7 and int.from_bytes(latest[5][9:11]) in (40, 40000):
                        yield row["path"], fixtures.assemble(message, *(latest[n] for n in sorted(latest)))


def test_real_fields(corpus):
    count = 0
    for path, message in real_fields(corpus):
        # One row in the plain scanning mode makes the order of points the stored order.
        points = dict(fixtures.sections(message))[3][6:10]
        grid = dict(fixtures.sections(fixtures.message()))[3]
        grid = grid[:6] + points + grid[10:30] + points + (1).to_bytes(4) + grid[38:]
        flat = fixtures.assemble(message, *(grid if n == 3 else old for n, old in fixtures.sections(message)))
        found = gribzarr.decode(flat, dtype="f8", mask_sentinels=False).ravel()
        np.testing.assert_allclose(found, fixtures.reference(flat, "f8"), rtol=1e-15, atol=0, err_msg=path)
        count += 1
    assert count > 0
