"""Servers that ask for fewer requests, and the limits that a user sets."""

import email.utils
import functools
import itertools
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
import xarray as xr
from fixtures import message, reference, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import StorageError

STEPS = 200


@functools.cache
def fields():
    """Fields that are long enough for a scan to ask for each header."""
    values = np.random.default_rng(0).uniform(200, 300, (120, 150))
    return [message(values + step, step=step) for step in range(STEPS)]


def publish(server, count=STEPS, has_sidecar=True):
    write(server.folder / "data/a.grib2", *fields()[:count])
    offsets = itertools.accumulate(map(len, fields()[: count - 1]), initial=0)
    lines = (f"{n + 1}:{at}:d=2026010100:TMP:500 mb:{n} hour fcst:\n" for n, at in enumerate(offsets))
    if has_sidecar:
        write(server.folder / "data/a.grib2.idx", "".join(lines).encode())


@pytest.fixture
def server(tmp_path):
    write(tmp_path / "blocked.html", b"<html>Over Rate Limit</html>")
    write(tmp_path / "blocked", b"\n<html>Over Rate Limit</html>")
    with RangeServer(tmp_path) as server:
        yield server


def by_web(server, **options):
    return xr.open_dataset(f"{server.url}/data/a.grib2", engine="gribzarr", storage_options=options).t


def by_s3(server, **options):
    return xr.open_dataset("s3://data/a.grib2", engine="gribzarr", storage_options=server.as_s3(**options)).t


both = pytest.mark.parametrize("open_array", [by_web, by_s3])


def check(array):
    values = array.values.reshape(array.sizes["step"], -1)
    np.testing.assert_array_equal(values, [reference(field) for field in fields()[: len(values)]])


def throttle(server, is_due, status=503, **headers):
    def tamper(request):
        if not request.path.startswith("/blocked") and is_due(request):
            request.send_status(status, **headers)

    server.tamper = tamper


def first(count, ending=""):
    seen = itertools.count()
    return lambda request: request.path.endswith(ending) and next(seen) < count


THROTTLES = {
    "429": (429, {}),
    "503": (503, {}),
    "bare 302": (302, {}),
    "302 to a page": (302, {"Location": "/blocked.html"}),
    "302 to an unnamed page": (302, {"Location": "/blocked"}),
}


@pytest.mark.parametrize("when", ["opening", "sidecar", "reading"])
@pytest.mark.parametrize("kind", THROTTLES)
def test_a_throttle_is_waited_out(server, kind, when):
    publish(server, 20)
    status, headers = THROTTLES[kind]
    if when != "reading":
        throttle(server, first(2, ".idx" if when == "sidecar" else ""), status, **headers)
    array = by_web(server)
    assert when != "sidecar" or 206 in [request.status for request in server.requests_for(".idx")]
    if when == "reading":
        throttle(server, first(2), status, **headers)
    check(array)
    assert status in {request.status for request in server.requests}


@both
def test_concurrency_falls_to_what_the_server_takes(server, open_array):
    publish(server)
    array = open_array(server)
    server.delay = 0.01
    throttle(server, lambda request: request.crowd > 4, 503)
    server.reset_counters()
    check(array)
    statuses = [request.status for request in server.requests]
    assert 0 < statuses.count(503) < STEPS * 0.75
    assert statuses[-100:].count(503) < 25


@both
def test_throttles_that_come_at_random_do_not_keep_the_concurrency_low(server, open_array):
    publish(server)
    array, random = open_array(server), np.random.default_rng(0)
    server.delay = 0.02
    throttle(server, lambda request: random.random() < 0.2)
    server.reset_counters()
    check(array)
    assert max(request.crowd for request in server.requests[len(server.requests) // 2 :]) >= 8


@both
@pytest.mark.parametrize("as_date", [False, True])
def test_retry_after_pauses_every_request_to_the_host(server, open_array, as_date):
    publish(server, 6)
    array, until = open_array(server, max_concurrency=1), []

    def tamper(request):
        if not until:
            until.append(int(time.time()) + 2 if as_date else time.time() + 1)
            wait = email.utils.formatdate(until[0], usegmt=True) if as_date else "1"
            request.send_status(429, **{"Retry-After": wait})
        elif time.time() < until[0]:
            request.send_status(400)

    server.tamper = tamper
    check(array)


@both
def test_a_wait_that_is_too_long_is_an_error_at_once(server, open_array):
    publish(server, 2)
    array = open_array(server)
    throttle(server, first(1), 429, **{"Retry-After": "3600"})
    for _ in range(2):
        with pytest.raises(StorageError, match=r"a\.grib2.*wait of 3[56]\d\d s.*retry_timeout"):
            array.load()


@both
def test_retry_timeout_ends_the_trying(server, open_array):
    publish(server, 2)
    throttle(server, lambda request: True)
    with pytest.raises(StorageError, match=r"503.*requests_per_minute"):
        open_array(server, retry_timeout=0.3)


@both
@pytest.mark.parametrize("status", [400, 401, 429, 500, 502, 503])
def test_a_sidecar_that_cannot_be_had_is_not_taken_for_absent(server, open_array, status):
    publish(server, 20)
    throttle(server, first(9, ".idx"), status)
    with pytest.raises(StorageError, match=rf"a\.grib2\.idx.*{status}.*sidecars=false"):
        open_array(server, max_retries=1)
    assert len(server.requests_for(".grib2")) <= 3
    server.reset_counters()
    check(open_array(server, sidecars=False))
    assert not server.requests_for(".idx")


def test_a_sidecar_that_fails_does_not_matter_beside_one_that_is_served(server):
    publish(server, 3)
    throttle(server, lambda request: request.path.endswith(".index"), 400)
    check(by_web(server))


@both
def test_a_sidecar_is_retried_like_any_request(server, open_array):
    publish(server, 20)
    throttle(server, first(3, ".idx"), 500)
    open_array(server)
    assert [request.status for request in server.requests_for(".idx")] == [500, 500, 500, 206]


def test_a_server_that_redirects_to_a_page_for_what_is_absent_is_not_waited_for(server):
    publish(server, 3, has_sidecar=False)
    (server.folder / "data/a.grib2").rename(server.folder / "data/gfs.f000")
    throttle(server, lambda request: request.status == 404, 302, Location="/blocked.html")
    check(xr.open_dataset(f"{server.url}/data/gfs.f000", engine="gribzarr").t)
    assert len(server.requests_for("f000.idx")) == 2


@pytest.mark.parametrize("kind", ["503", "302 to a page"])
def test_a_throttled_index_is_not_taken_for_the_page_that_lists_its_folder(server, kind):
    publish(server, 3)
    gribzarr.index(server.folder / "data/a.grib2", server.folder / "latest")
    (status, headers), is_due = THROTTLES[kind], first(1, "gribzarr.json")

    def tamper(request):
        if is_due(request):
            request.send_status(status, **headers)
        elif request.path == "/latest":
            request.send_body(b"<html>Index of /latest</html>")

    server.tamper = tamper
    check(xr.open_dataset(f"{server.url}/latest", engine="gribzarr").t)


def test_a_redirect_to_a_login_is_no_throttle(server):
    throttle(server, lambda request: True, 302, Location="/login.html?next=a")
    with pytest.raises(StorageError, match="login page"):
        by_web(server)
    assert len(server.requests) == 1


def test_a_redirect_to_the_file_under_another_name_is_followed(server):
    publish(server, 3)
    (server.folder / "data/a.grib2").rename(server.folder / "0f3a")
    throttle(server, lambda request: request.path.endswith(".grib2"), 302, Location="/0f3a?signature=1")
    check(by_web(server))


@both
@pytest.mark.parametrize("option", ["max_concurrency", "max_pool_connections"])
def test_max_concurrency_is_honoured(server, open_array, option):
    publish(server, 20)
    server.delay = 0.01
    check(open_array(server, **{option: 3}))
    assert server.most_in_flight == 3


@both
@pytest.mark.parametrize("has_sidecar", [False, True])
def test_under_a_rate_limit_requests_are_few_and_spaced(server, open_array, has_sidecar):
    publish(server, has_sidecar=has_sidecar)
    began = time.monotonic()
    array = open_array(server, requests_per_minute=600)
    assert len(server.requests) <= 6
    assert time.monotonic() - began >= (len(server.requests) - 1) * 0.1
    check(array)
    assert len(server.requests) <= 6
    assert server.bytes_sent < 1.01 * sum(map(len, fields()))


@pytest.mark.parametrize("status", [302, 429])
def test_a_rate_limit_that_was_not_given_is_learnt(server, status):
    publish(server)
    times = []

    def is_over_limit(request):
        times.append(time.monotonic())
        return len(times) > 10 and times[-1] < times[10] + 0.5

    throttle(server, is_over_limit, status)
    check(by_web(server))
    # Those that were already on their way when the limit was met are served too.
    assert len([request for request in server.requests if request.status == 206]) < STEPS / 2


def test_a_rate_limit_that_lets_most_requests_pass_is_learnt(server):
    publish(server)
    throttle(server, lambda request: len(server.requests) % 3 == 0, 429)
    check(by_web(server))
    assert len(server.requests) < STEPS * 1.5


@both
def test_retry_timeout_holds_however_many_requests_wait(server, open_array):
    publish(server)
    throttle(server, lambda request: len(server.requests) > 5)
    with pytest.raises(StorageError, match="503"):
        open_array(server, retry_timeout=1, max_concurrency=2)
    assert len(server.requests) < 30


def test_under_a_rate_limit_a_stored_index_reads_few_ranges(server, tmp_path):
    publish(server)
    gribzarr.index(f"{server.url}/data/a.grib2", tmp_path / "index")
    array = xr.open_dataset(
        tmp_path / "index", engine="gribzarr", storage_options={"requests_per_minute": 600}
    ).t
    server.reset_counters()
    array.isel(step=7).load()
    assert server.bytes_sent <= len(fields()[7]), "one field costs no more than itself"
    check(array)
    assert len(server.requests) == 2


@pytest.mark.parametrize("filters", [{}, {"steps": [3, 150]}])
def test_under_a_rate_limit_a_file_of_many_blocks_is_fetched_once(server, filters):
    publish(server)
    url, options = f"{server.url}/data/a.grib2", {"requests_per_minute": 60_000}
    index = gribzarr.index(url, storage_options=options, **filters)
    assert len(index.fields()) == (2 if filters else STEPS)
    assert len(server.requests_for(".idx")) == 1
    assert len(server.requests) <= 11
    assert server.bytes_sent < (0.6 if filters else 1.01) * sum(map(len, fields()))


@both
@pytest.mark.parametrize("failure", ["reset_after", "stall_after"])
def test_a_long_download_resumes_from_its_last_byte(server, open_array, failure):
    """It is cut more often than retries allow."""
    encoded = message(np.random.default_rng(0).uniform(200, 300, (700, 800)))
    write(server.folder / "data/a.grib2", encoded)
    array = open_array(server, timeout=0.3 if failure == "stall_after" else 20, max_retries=4)
    server.tamper = lambda request: (
        request.stop - request.start > 200_000 and setattr(request, failure, 200_000)
    )
    server.reset_counters()
    np.testing.assert_array_equal(array.values.ravel(), reference(encoded))
    starts = [request.start for request in server.requests]
    assert len(starts) > 5
    assert starts == sorted(starts)
    assert starts[-1] >= len(encoded) - 200_000


WAITS = {
    "pause": ({}, lambda request: request.send_status(429, **{"Retry-After": "100"})),
    "rate": ({"requests_per_minute": 1}, lambda request: None),
    "silence": ({}, lambda request: setattr(request, "stall_after", -1)),
}


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(server, wait):
    publish(server, 3)
    options, server.tamper = WAITS[wait]
    script = f"import gribzarr; gribzarr.index('{server.url}/data/a.grib2', storage_options={options})"
    with subprocess.Popen([sys.executable, "-c", script], stderr=subprocess.PIPE, text=True) as child:
        while not server.requests and child.poll() is None:
            time.sleep(0.01)
        time.sleep(0.2)
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=10)[1].strip().endswith("KeyboardInterrupt")
