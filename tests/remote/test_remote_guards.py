"""Each guard against a server that misbehaves."""

import itertools
import os
import time

import numpy as np
import pytest
import xarray as xr
from fixtures import message, reference, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import LimitError, SourceChangedError, StorageError

SHAPE, LEVELS = (120, 150), (300, 500, 850)


def fields(seed=0):
    random = np.random.default_rng(seed)
    return [message(random.uniform(200, 300, SHAPE), level=level) for level in LEVELS]


@pytest.fixture
def server(tmp_path):
    write(tmp_path / "data/a.grib2", *fields())
    with RangeServer(tmp_path) as server:
        yield server


def by_web(server, **options):
    return xr.open_dataset(f"{server.url}/data/a.grib2", engine="gribzarr", storage_options=options).t


def by_s3(server, **options):
    return xr.open_dataset("s3://data/a.grib2", engine="gribzarr", storage_options=server.as_s3(**options)).t


both = pytest.mark.parametrize("open_array", [by_web, by_s3])


def check(array):
    values = array.sel(isobaricInhPa=list(LEVELS)).values.reshape(len(LEVELS), -1)
    np.testing.assert_array_equal(values, [reference(field) for field in fields()])


def first_time(misbehave):
    """Misbehaves once for each end of a range, which a resumed request keeps."""
    seen = set()

    def tamper(request):
        if request.status == 206 and request.stop not in seen:
            seen.add(request.stop)
            misbehave(request)

    return tamper


def test_a_server_that_ignores_ranges_is_read_once(server):
    server.tamper = lambda request: request.file and request.send_whole()
    check(by_web(server))
    assert len(server.requests_for(".grib2")) == 1


def test_a_server_that_ignores_ranges_is_read_once_through_a_stored_index(server, tmp_path):
    server.tamper = lambda request: request.file and request.send_whole()
    gribzarr.index(f"{server.url}/data/a.grib2", tmp_path / "index")
    server.reset_counters()
    check(xr.open_dataset(tmp_path / "index", engine="gribzarr").t)
    assert len(server.requests) == 1


def test_a_huge_file_without_ranges_is_refused_unread(server):
    def tamper(request):
        request.send_whole()
        request.reply_headers["Content-Length"], request.stall_after = 3 << 30, 0

    server.tamper = tamper
    with pytest.raises(LimitError, match=r"a\.grib2.*ignores range requests.*2 GiB"):
        by_web(server)


def test_a_short_part_is_followed_up(server):
    def tamper(request):
        if request.status == 206:
            request.send_part(request.start, min(request.stop, request.start + 700 + request.start // 4))

    server.tamper = tamper
    check(by_web(server))


@pytest.mark.parametrize("longest", [1 << 30, 900])
def test_without_a_size_the_end_comes_from_a_416(server, longest):
    def tamper(request):
        if request.status == 206:
            request.send_part(request.start, min(request.stop, request.start + longest), size="*")
        elif request.status == 416:
            request.send_status(416)

    server.tamper = tamper
    check(by_web(server))
    assert 416 in {request.status for request in server.requests}


def test_an_empty_reply_is_not_the_end(server):
    array = by_web(server, max_retries=1)
    server.tamper = lambda request: setattr(request, "stop", request.start)
    with pytest.raises(StorageError, match="none of the bytes"):
        array.load()


@both
def test_another_range_than_was_asked_for_is_an_error(server, open_array):
    array = open_array(server)
    server.tamper = lambda request: request.send_part(request.start + 1, request.stop)
    with pytest.raises(StorageError, match=r"a\.grib2.*(another range|Requested)"):
        array.load()


@pytest.mark.parametrize("preconditions", [True, False], ids=["obeyed", "ignored"])
@pytest.mark.parametrize(
    ("open_array", "validator", "sent"),
    [
        (by_web, "ETag", "if-match"),
        (by_web, "Last-Modified", "if-unmodified-since"),
        (by_s3, "ETag", "if-match"),
    ],
)
def test_a_changed_file_is_an_error(server, tmp_path, open_array, validator, sent, preconditions):
    server.validators, server.preconditions = (validator,), preconditions
    array, path = open_array(server), tmp_path / "data/a.grib2"
    # Only values change, so that neither the size nor a header tells.
    path.write_bytes(b"".join(field[:-50] + bytes(46) + b"7777" for field in fields()))
    os.utime(path, (0, time.time() + 5))
    server.reset_counters()
    with pytest.raises(SourceChangedError, match=r"a\.grib2.*changed"):
        array.load()
    assert all(sent in request.headers for request in server.requests)


@both
def test_a_file_that_changes_during_a_reply_is_not_mixed(server, open_array):
    array = open_array(server)[0, 0, 0]
    server.preconditions, count = False, itertools.count()

    def tamper(request):
        if next(count) == 0:
            request.reset_after = 1000
        else:
            request.reply_headers["ETag"] = '"newer"'

    server.tamper = tamper
    with pytest.raises((SourceChangedError, StorageError), match=r"a\.grib2"):
        array.load()


def test_without_validators_the_headers_tell_a_change(server, tmp_path):
    server.validators = ()
    array = by_web(server)
    write(tmp_path / "data/a.grib2", *fields()[::-1])
    with pytest.raises(SourceChangedError):
        array.load()


def test_a_file_that_has_gone_is_an_error_not_nan(server, tmp_path, open_dataset):
    array = open_dataset(f"{server.url}/data/a.grib2").t
    (tmp_path / "data/a.grib2").unlink()
    with pytest.raises(SourceChangedError, match="gone"):
        array.load()


@both
@pytest.mark.parametrize("status", [408, 429, 500, 503])
def test_passing_failures_are_retried(server, open_array, status):
    array = open_array(server)
    server.tamper = first_time(lambda request: request.send_status(status))
    check(array)
    assert status in {request.status for request in server.requests}


@both
@pytest.mark.parametrize("after", [-1, 0, 5000])
def test_resets_are_retried(server, open_array, after):
    array = open_array(server)
    server.tamper = first_time(lambda request: setattr(request, "reset_after", after))
    check(array)


def test_retries_back_off_and_end(server):
    array, times = by_web(server, max_retries=3)[0, 0, 0], []
    server.tamper = lambda request: (times.append(time.monotonic()), request.send_status(503))
    with pytest.raises(StorageError, match=r"a\.grib2.*503"):
        array.load()
    assert len(times) == 4
    assert all(np.diff(times) >= [0.05, 0.1, 0.2])


@both
@pytest.mark.parametrize("after", [-1, 100])
def test_a_stall_times_out(server, tmp_path, open_array, after):
    open_array(server)
    array = open_array(server, timeout=0.5, max_retries=0)
    server.tamper = lambda request: setattr(request, "stall_after", after)
    with pytest.raises(StorageError, match=r"a\.grib2.*timed out"):
        array.load()


def test_one_stall_is_survived(server):
    array = by_web(server, timeout=0.5)
    server.tamper = first_time(lambda request: setattr(request, "stall_after", 100))
    check(array)


def test_a_loop_of_redirects_ends(server):
    server.tamper = lambda request: request.send_status(302, Location=request.path)
    with pytest.raises(StorageError, match="loop"):
        by_web(server)


def test_a_bucket_is_followed_to_its_region(server):
    def tamper(request):
        if "/eu-west-1/" not in request.headers["authorization"]:
            request.send_status(301, **{"x-amz-bucket-region": "eu-west-1"})

    server.tamper = tamper
    check(by_s3(server))


@pytest.mark.parametrize(
    "answer",
    [
        lambda request: request.send_status(400),
        lambda request: request.send_status(403),
        lambda request: request.send_status(500),
        lambda request: request.send_body(b"<html>Not here</html>"),
    ],
    ids=["400", "403", "500", "page"],
)
def test_any_answer_for_what_is_absent_means_no_index_and_no_sidecar(server, tmp_path, answer):
    (tmp_path / "data/a.grib2").rename(tmp_path / "data/gfs.f000")
    server.tamper = lambda request: request.status == 404 and answer(request)
    options = {"max_retries": 1}
    check(xr.open_dataset(f"{server.url}/data/gfs.f000", engine="gribzarr", storage_options=options).t)
    assert len(server.requests_for("gribzarr.json")) == 1


def test_a_bucket_that_refuses_absent_keys_is_read(server):
    server.tamper = lambda request: request.status == 404 and request.send_status(403)
    check(by_s3(server))
