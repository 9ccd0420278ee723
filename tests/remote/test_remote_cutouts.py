"""What a cutout of a remote field asks for."""

import functools
import os
import time

import numpy as np
import pytest
import xarray as xr
from fixtures import message, reference, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import SourceChangedError

SHAPE = 600, 800
PACKINGS = "grid_simple", "grid_complex_spatial_differencing", "grid_ccsds"


@functools.cache
def field(packing, has_bitmap=False):
    values = np.random.default_rng(0).normal(0, 1, SHAPE).cumsum(axis=1)
    if has_bitmap:
        values[::3, 100:300] = np.nan
    return message(values, packing=packing)


@pytest.fixture
def server(tmp_path):
    with RangeServer(tmp_path, delay=0.01) as server:
        yield server


def publish(server, encoded, copies=1, **options):
    """Indexes daily copies of a field by their URL, and gives the index."""
    write(
        server.folder / "a.grib2", *(encoded[:31] + bytes([day + 1]) + encoded[32:] for day in range(copies))
    )
    return gribzarr.index(f"{server.url}/a.grib2", server.folder / "index", **options).location


def read(server, array, encoded, rows, columns):
    """Checks a cutout, and gives the share of its fields that was sent."""
    server.reset_counters()
    values = array[..., rows, columns].values
    expected = reference(encoded).reshape(SHAPE)[rows][:, columns]
    np.testing.assert_array_equal(values, np.broadcast_to(expected, values.shape))
    return (
        sum(it.stop - it.start for it in server.requests_for(".grib2")) / len(encoded) / array.sizes["time"]
    )


def rounds(server):
    """Has the server count how often requests come only after earlier ones were answered."""
    server.delay, answered = 0.2, []
    server.tamper = lambda request: answered.append(time.monotonic())
    return lambda: 1 + sum(np.diff(answered) >= server.delay)


@pytest.mark.parametrize("has_bitmap", [False, True])
@pytest.mark.parametrize("packing", PACKINGS)
def test_a_point_with_seek_points_takes_under_3_percent(server, open_dataset, packing, has_bitmap):
    encoded = field(packing, has_bitmap)
    array = open_dataset(publish(server, encoded, 2, seek_points=True)).t
    assert read(server, array, encoded, [301], [400]) < 0.03


def test_simple_packing_needs_no_seek_points(server, open_dataset):
    encoded = field("grid_simple")
    array = open_dataset(publish(server, encoded, 2)).t
    assert read(server, array, encoded, [301], [400]) < 0.01
    assert read(server, array, encoded, slice(100, 130), slice(5, 50)) < 0.06


def test_a_cutout_under_dask_stays_small(server, open_dataset):
    encoded = field("grid_ccsds")
    array = open_dataset(publish(server, encoded, 2, seek_points=True)).t
    server.reset_counters()
    values = array[..., 301, 400].chunk(time=1).values
    assert (values == reference(encoded).reshape(SHAPE)[301, 400]).all()
    assert server.bytes_sent < 0.03 * 2 * len(encoded)


@pytest.mark.parametrize("seek_points", [False, True])
@pytest.mark.parametrize("packing", PACKINGS)
def test_a_cutout_of_one_field_takes_one_round_trip_as_the_whole_does(server, packing, seek_points):
    array = xr.open_dataset(publish(server, field(packing), seek_points=seek_points), engine="gribzarr").t
    count = rounds(server)
    assert read(server, array, field(packing), slice(300, 310), [7, 400]) <= 1
    assert count() == 1


@pytest.mark.parametrize("packing", PACKINGS[1:])
def test_a_long_series_stops_at_the_last_row_needed(server, packing):
    server.delay = 0
    array = xr.open_dataset(publish(server, field(packing), 24), engine="gribzarr").t
    assert read(server, array, field(packing), [30], [400]) < 0.4


@pytest.mark.parametrize("packing", PACKINGS)
def test_scattered_rows_take_few_requests(server, packing):
    array = xr.open_dataset(publish(server, field(packing), seek_points=True), engine="gribzarr").t
    assert read(server, array, field(packing), slice(None, None, 15), [400]) <= 1
    assert len(server.requests) <= 2


def test_a_copied_index_checks_headers_in_the_same_round_trip(server):
    encoded = field("grid_ccsds")
    index = gribzarr.index(
        write(server.folder / "a.grib2", encoded), server.folder / "index", seek_points=True
    )
    array = xr.open_dataset(f"{server.url}/index", engine="gribzarr").t
    assert read(server, array, encoded, [10], [400]) < 0.03
    count = rounds(server)
    assert read(server, array, encoded, [500], [400]) < 0.03
    assert count() == 1
    write(index.fields().source[0], encoded[:31] + b"\2" + encoded[32:])
    with pytest.raises(SourceChangedError):
        array[..., 200, 400].load()


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_changed_file_is_an_error_even_if_no_header_is_read(server, open_dataset, packing):
    array = open_dataset(publish(server, field(packing), seek_points=True)).t
    server.preconditions = False
    os.utime(server.folder / "a.grib2", (0, 0))
    with pytest.raises(SourceChangedError):
        array[..., 301, 400].load()
