"""Any selection equals the same part of the whole field, and reads only what it needs."""

import csv
import itertools
import tracemalloc
import zlib

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import message, reference, write
from numpy.testing import assert_array_equal
from packed import PACKINGS, encode, finish, key_of, weather
from servers import RangeServer

import gribzarr

SHAPE = (150, 210)
SCANNING_KEYS = ("iScansNegatively", "jScansPositively", "jPointsAreConsecutive", "alternativeRowScanning")
SEEKING = ["5.0", "5.2", "5.3", "5.42"]


def assert_same_bits(got, expected):
    assert_array_equal(np.asarray(got).view("u4"), np.asarray(expected).view("u4"), strict=True)


def random_item(random, length):
    start, stop = sorted(random.choice(length, size=2, replace=False).tolist())
    step = int(random.choice([1, 1, 2, 9, 70]))
    listed = random.integers(-length, length, size=random.integers(1, 20))
    items = [start, slice(start, stop, step), slice(stop, start, -step), slice(None), listed]
    return items[random.integers(len(items))]


def random_selections(random, field, count):
    """Points, boxes, strides and lists along each dimension, and lists of stations."""
    sizes = {name: length for name, length in list(field.sizes.items())[-2:] if length > 1}
    for _ in range(count):
        yield {name: random_item(random, length) for name, length in sizes.items()}
    yield {name: xr.Variable("station", random.integers(length, size=40)) for name, length in sizes.items()}


def assert_selections_match(index, random, count):
    """Through the engine and through `open_zarr`. Returns the whole variable."""
    engine = xr.open_dataset(index, engine="gribzarr", cache=False)
    store = xr.open_zarr(gribzarr.open_store(index), chunks=None)
    (name,) = engine.data_vars
    whole = engine[name].variable.compute()
    for dataset in engine, store:
        for selection in random_selections(random, whole, count):
            assert_same_bits(dataset[name].variable.isel(selection), whole.isel(selection))
    return whole.values


def indexed(folder, *messages, seek_points):
    index = folder / f"{seek_points}.gribzarr"
    gribzarr.index(write(folder / "fields.grib", *messages), index, seek_points=seek_points)
    return index


def scanned(encoded, flags):
    """The same stored values in another scanning mode."""
    handle = eccodes.codes_new_from_message(encoded)
    for key, flag in zip(SCANNING_KEYS, flags, strict=True):
        if flag:
            eccodes.codes_set(handle, key, 1)
    for axis, flag in zip(("longitude", "latitude"), flags, strict=False):
        ends = [f"{axis}Of{end}GridPoint" for end in ("First", "Last")]
        values = [eccodes.codes_get(handle, key) for key in ends]
        eccodes.codes_set_key_vals(handle, dict(zip(ends, values[:: -1 if flag else 1], strict=True)))
    return finish(handle)


@pytest.mark.parametrize("seek_points", [False, True], ids=["plain", "seek"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_any_selection_in_every_packing(packing, seek_points, tmp_path):
    random = np.random.default_rng([zlib.crc32(packing.encode()), seek_points])
    messages = [encode(weather(SHAPE, step, gaps=step), *PACKINGS[packing], step=step) for step in (0, 1)]
    whole = assert_selections_match(indexed(tmp_path, *messages, seek_points=seek_points), random, 5)
    assert_same_bits(whole.reshape(2, *SHAPE), [gribzarr.decode(encoded) for encoded in messages])


@pytest.mark.parametrize(
    "flags", list(itertools.product([0, 1], repeat=4)), ids=lambda flags: "".join(map(str, flags))
)
def test_any_selection_in_every_scanning_mode(flags, tmp_path):
    """One variable holds every packing, in one scanning mode."""
    random = np.random.default_rng(flags)
    packings = [PACKINGS[name] for name in [*SEEKING, "5.4-single", "5.40", "5.41", "5.50001"]]
    plain = [
        encode(weather(SHAPE, step, gaps=random.integers(2)), *packing, step=step)
        for step, packing in enumerate(packings)
    ]
    index = indexed(
        tmp_path, *(scanned(encoded, flags) for encoded in plain), seek_points=sum(flags) % 2 == 1
    )
    whole = assert_selections_match(index, random, 3)

    *_, by_column, alternating = flags
    lines = np.reshape([reference(encoded) for encoded in plain], (-1, *SHAPE[:: -1 if by_column else 1]))
    if alternating:
        lines[:, 1::2] = lines[:, 1::2, ::-1].copy()
    assert_array_equal(whole.reshape(-1, *SHAPE), lines.swapaxes(1, 2) if by_column else lines)


def test_fields_that_scan_in_other_directions_share_one_selection(tmp_path):
    plain = [encode(weather(SHAPE, gaps=True), *PACKINGS["5.3"], step=step) for step in range(4)]
    messages = map(scanned, plain, [(*flips, 0, 0) for flips in itertools.product([0, 1], repeat=2)])
    whole = assert_selections_match(
        indexed(tmp_path, *messages, seek_points=True), np.random.default_rng(0), 9
    )
    first, *others = whole.reshape(4, *SHAPE)
    assert_same_bits(others, [first[::-1], first[:, ::-1], first[::-1, ::-1]])


@pytest.mark.parametrize("flags", [6, 12, 14, 15, 30])
@pytest.mark.parametrize(("block", "interval"), [(8, 3), (16, 128), (32, 128), (64, 4096)])
def test_ccsds_as_libaec_writes_it(flags, block, interval):
    keys = {"ccsdsFlags": flags, "ccsdsBlockSize": block, "ccsdsRsi": interval}
    for bits in [1, 2, 4] if flags & 16 else [8, 16, 32] if flags & 1 else [3, 8, 12, 16, 17, 24, 31]:
        values = weather(SHAPE, bits)
        encoded = encode(values, 2, "grid_ccsds", keys, bits=bits)
        assert key_of(encoded, "ccsdsFlags") == flags
        assert_array_equal(gribzarr.decode(encoded).ravel(), reference(encoded))


@pytest.fixture(scope="module")
def large_fields(tmp_path_factory):
    """For each packing that seeks, with and without a bitmap, a folder with one large field."""
    root, random = tmp_path_factory.mktemp("large"), np.random.default_rng(0)
    for packing, gaps in itertools.product(SEEKING, [False, True]):
        values = weather((600, 900), gaps=gaps) + random.normal(0, 0.05, (600, 900))
        write(root / f"{packing}-{gaps}" / "field.grib2", encode(values, *PACKINGS[packing]))
    return root


def bytes_for_a_point(folder, index, row, seek_points):
    """The share of the folder's file that one point fetches."""
    with RangeServer(folder) as server:
        gribzarr.index(f"{server.url}/field.grib2", index, seek_points=seek_points)
        field = xr.open_dataset(index, engine="gribzarr", allow=[server.url])["t"]
        server.reset_counters()
        value, fetched = field[..., row, 450].item(), server.bytes_sent
    encoded = (folder / "field.grib2").read_bytes()
    assert value == gribzarr.decode(encoded)[row, 450]
    return fetched / len(encoded)


@pytest.mark.parametrize("gaps", [False, True], ids=["full", "bitmap"])
@pytest.mark.parametrize("packing", SEEKING)
def test_seek_points_are_small_and_so_is_what_a_point_fetches(packing, gaps, large_fields, tmp_path):
    folder, index = large_fields / f"{packing}-{gaps}", tmp_path / "index.gribzarr"
    row = 300 + np.isfinite(weather((600, 900), gaps=gaps)[300:, 450]).argmax()
    assert bytes_for_a_point(folder, index, row, seek_points=True) < 0.03
    stored = sum(path.stat().st_size for path in index.rglob("*.bin"))
    assert stored < 0.005 * (folder / "field.grib2").stat().st_size


def test_memory_follows_the_result(large_fields):
    field = xr.open_dataset(large_fields / "5.3-True", engine="gribzarr")["t"]
    tracemalloc.start()
    try:
        field[..., 100:110, 200:210].load()
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < field.nbytes / 10


def test_selecting_before_chunking_reads_only_the_selection(large_fields, tmp_path):
    with RangeServer(large_fields / "5.3-False") as server:
        gribzarr.index(f"{server.url}/field.grib2", tmp_path / "index", seek_points=True)
        dataset = xr.open_dataset(tmp_path / "index", engine="gribzarr", allow=[server.url])
        server.reset_counters()
        dataset["t"].isel(latitude=slice(300, 305)).chunk(time=1).mean().compute()
        assert 0 < server.bytes_sent < 0.03 * (server.folder / "field.grib2").stat().st_size


def test_a_position_off_the_grid_is_an_index_error(tmp_path, open_dataset):
    field = open_dataset(write(tmp_path / "field.grib2", message()))["t"]
    with pytest.raises(IndexError):
        field[..., 5, 0].load()


def test_cutouts_of_real_fields(corpus, tmp_path):
    random = np.random.default_rng(0)
    rows = csv.DictReader((corpus / "catalog.tsv").read_text("utf-8").splitlines(), delimiter="\t")
    folders = ("ncep-hrrr/", "ncep-nbm/nbm-multi", "ncep-ndfd/ds.m", "ecmwf-open-data/", "packed-by-tools/")
    paths = [
        corpus / row["path"] for row in rows if row["kind"] == "grib" and row["path"].startswith(folders)
    ]
    for number, path in enumerate(paths):
        gribzarr.index(path, tmp_path / str(number), seek_points=True)
        dataset = xr.open_dataset(tmp_path / str(number), engine="gribzarr", cache=False)
        field = next(iter(dataset.data_vars.values())).variable
        field = field[(0,) * (field.ndim - 2)]
        whole = field.compute()
        for selection in random_selections(random, whole, 2):
            assert_same_bits(field.isel(selection), whole.isel(selection))
    assert paths
