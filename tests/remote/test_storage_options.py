"""Each storage option has an effect or is refused, and no secret in a URL is kept, however short."""

import os
import re

import pytest
import xarray as xr
from fixtures import command, message, ramp, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import GribzarrError, GribzarrWarning, StorageError, UsageError


def load(source, **options):
    return xr.load_dataset(source, engine="gribzarr", storage_options=options)


@pytest.fixture
def server(tmp_path):
    write(tmp_path / "data/a.grib2", message(1))
    with RangeServer(tmp_path) as server:
        server.file = f"{server.url}/data/a.grib2"
        yield server


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("block_size", 1024),
        ("default_cache_type", "readahead"),
        ("project", "mine"),
        ("http2_only", True),
        ("aws_pool_idle_timeout", "5s"),
        ("proxy_excludes", "localhost"),
        ("bucket", "other"),
        ("container_name", "other"),
        ("password", "hunter2"),
        ("role_arn", "arn:aws:iam::123456789012:role/reader"),
        ("signature_version", "s3"),
        ("use_ssl", False),
        ("token", "browser"),
        ("max_concurrency", 0),
        ("requests_per_minute", 0),
        ("requests_per_minute", "nan"),
    ],
)
def test_an_option_that_could_have_no_effect_is_refused(server, key, value):
    with pytest.raises(UsageError, match=f'the storage option "{key}"') as refusal:
        load(server.file, **{key: value})
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("scheme", "options", "header", "expected"),
    [
        ("s3", {"aws_user_agent": "me"}, "user-agent", "me"),
        ("s3", {"client_options": {"default_headers": {"X-Team": "us"}}}, "x-team", "us"),
        ("s3", {"key": "a", "secret": "b", "requester_pays": True}, "x-amz-request-payer", "requester"),
        ("s3", {"key": "a", "secret": "b", "signature_version": "unsigned"}, "authorization", None),
        ("s3", {"headers": {"X-Key": "for the web"}, "use_ssl": False}, "x-key", None),
        ("gs", {"token": "abc"}, "authorization", "Bearer abc"),
        ("gs", {"key": "a", "secret": "b", "token": "for S3"}, "authorization", None),
        ("http", {"client_kwargs": {"username": "a", "password": "b"}}, "authorization", "Basic YTpi"),
    ],
)
@pytest.mark.filterwarnings("ignore:the storage option")
def test_an_option_reaches_the_request(server, monkeypatch, scheme, options, header, expected):
    for home in ("HOME", "APPDATA"):
        monkeypatch.setenv(home, str(server.folder))
    if scheme == "http":
        load(server.file, **options)
    else:
        load(f"{scheme}://data/a.grib2", endpoint=server.url, **options)
    assert {request.headers.get(header) for request in server.requests} == {expected}


def test_an_option_for_another_service_is_pointed_out(server):
    with pytest.warns(GribzarrWarning, match='"token" is for s3:// or .*no effect'):
        load(server.file, token="abc")
    with pytest.warns(GribzarrWarning, match='"headers.X-Key" is for https://'):
        load("s3://data/a.grib2", **server.as_s3(headers={"X-Key": "abc"}))
    write(server.folder / "b.grib2", message(step=3))
    load([f"{server.url}/b.grib2", "s3://data/a.grib2"], **server.as_s3(headers={"X-Key": "abc"}))


def test_allow_http_can_forbid_it(server):
    for url in (server.file, "s3://data/a.grib2"):
        with pytest.raises(StorageError, match="allow_http"):
            load(url, endpoint=server.url, allow_http=False)
    assert not server.requests


@pytest.mark.parametrize(
    "ending",
    ["?pw=s3cr3t", "?k=s3cr3t", "?s3cr3t", "?file=a&u=s3cr3t", "?filepin=s3cr3t", ";jsessionid=s3cr3t.node1"],
)
def test_a_short_secret_is_used_and_kept_nowhere(server, tmp_path, ending):
    def admit(request):
        is_known = f"{request.path}?{request.query}".rstrip("?").endswith(ending)
        request.path = request.path.partition(";")[0]
        server.plan(request) if is_known else request.send_status(403)

    server.tamper = admit
    url = server.file + ending
    index = gribzarr.index(url, tmp_path / "index")
    dataset = load(url)
    gribzarr.export(index, tmp_path / "refs.json")
    shown = [index, index.fields().source.tolist(), dataset.attrs, dataset.encoding, dataset.t.encoding]
    shown += [(tmp_path / "refs.json").read_text(), command("info", tmp_path / "index").stdout]
    with pytest.raises(StorageError, match=r"403.*allow") as refusal:
        load(tmp_path / "index")
    assert "s3cr3t" not in repr([*shown, refusal.value])
    xr.testing.assert_equal(xr.load_dataset(tmp_path / "index", engine="gribzarr", allow=url), dataset)


@pytest.mark.parametrize(
    ("url", "options"),
    [
        ("s3://data/a.grib2?X-Amz-Signature=s3cr3t", {}),
        ("az://data/a.grib2?sv=2024-01-01&sig=s3cr3t", {}),
        ("az://data/a.grib2", {"account_name": "me", "account_key": "s3cr3t!"}),
        ("az://data/a.grib2", {"account_name": "me", "sas_token": "s3cr3t"}),
        ("gs://data/a.grib2", {"service_account_key": "s3cr3t"}),
        ("s3://data/a.grib2", {"key": "a", "secret": "b", "token": "s3cr3t\n"}),
    ],
)
def test_a_misplaced_or_malformed_secret_is_not_quoted(server, url, options):
    server.tamper = lambda request: request.send_status(403)
    with pytest.raises(GribzarrError) as caught:
        load(url, endpoint=server.url, max_retries=0, **options)
    assert "s3cr3t" not in repr([caught.value, caught.value.file, caught.value.__cause__])


@pytest.mark.parametrize("names", ["which", ["other", "Which"]])
def test_the_user_can_say_that_a_parameter_chooses_the_file(server, tmp_path, names):
    def choose(request):
        request.path = "/data/" + re.search(r"which=(\w+)", request.query)[1]
        server.plan(request)

    server.tamper = choose
    for step in (0, 3):
        write(tmp_path / f"data/f{step}", message(step, step=step))
    urls = [f"{server.url}/get?which=f{step}" for step in (0, 3)]
    with pytest.raises(UsageError, match="public_parameters"):
        gribzarr.index(urls)
    gribzarr.index(urls, tmp_path / "index", storage_options={"public_parameters": names})
    # A stored query is used as it is, with no option. An index of an earlier release may hold any.
    xr.testing.assert_equal(load(tmp_path / "index"), load(tmp_path / "data/f?"))


def serve_by_query(server, default):
    """Serves `get?which=N`. All replies have one size and one date, as a script's may."""

    def choose(request):
        which = re.search(r"which=(\w+)", request.query)
        request.path = "/data/" + (which[1] if which else default)
        server.plan(request)

    server.tamper, server.validators = choose, ("Last-Modified",)
    for step in (0, 3):
        os.utime(write(server.folder / f"data/{step}", message(step, step=step)), (1e9, 1e9))
    return f"{server.url}/get?which="


def test_a_url_that_gives_another_file_without_its_hidden_parameters_is_not_stored(server, tmp_path):
    url = serve_by_query(server, default="0")
    assert load(url + "3").t.min() == 3
    with pytest.raises(UsageError, match=r"another file.*public_parameters"):
        gribzarr.export(url + "3", tmp_path / "refs.json")
    with pytest.raises(UsageError, match=r"another file.*public_parameters"):
        gribzarr.index(url + "3", tmp_path / "index")
    with pytest.raises(UsageError, match="public_parameters"):
        load([url + "3", f"{server.url}/get"])
    gribzarr.export(url + "0", tmp_path / "refs.json")


def test_a_reader_who_lacks_a_hidden_parameter_is_told_so(server, tmp_path):
    url = serve_by_query(server, default="absent")
    gribzarr.index(url + "3", tmp_path / "index")
    with pytest.raises(GribzarrError, match=r"`allow`.*public_parameters"):
        load(tmp_path / "index")
    with pytest.raises(UsageError, match="public_parameters"):
        gribzarr.index(url + "0", tmp_path / "index")


def test_dask_tells_apart_files_that_hidden_parameters_choose(server):
    url = serve_by_query(server, default="absent")
    os.utime(write(server.folder / "data/flipped", message(ramp(0)[::-1])), (1e9, 1e9))
    a, b = (xr.open_zarr(gribzarr.open_store(url + which)).t for which in ("0", "flipped"))
    assert abs(b - a).max() > 0


def test_a_folders_secret_joins_the_query_of_its_files(server, tmp_path):
    server.tamper = lambda request: request.query == "file=a&token=s3cr3t" or request.send_status(403)
    gribzarr.index(f"{server.file}?file=a&token=s3cr3t", tmp_path / "index")
    allow = f"{server.url}/data?token=s3cr3t"
    assert xr.load_dataset(tmp_path / "index", engine="gribzarr", allow=allow).t.min() == 1
