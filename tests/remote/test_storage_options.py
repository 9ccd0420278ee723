"""Each storage option has an effect or is refused, and no secret in a URL is kept, however short."""

import re

import pytest
import xarray as xr
from fixtures import command, message, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import GribzarrError, StorageError, UsageError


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
def test_an_option_reaches_the_request(server, monkeypatch, scheme, options, header, expected):
    for home in ("HOME", "APPDATA"):
        monkeypatch.setenv(home, str(server.folder))
    load(server.file if scheme == "http" else f"{scheme}://data/a.grib2", endpoint=server.url, **options)
    assert {request.headers.get(header) for request in server.requests} == {expected}


def test_allow_http_can_forbid_it(server):
    for url in (server.file, "s3://data/a.grib2"):
        with pytest.raises(StorageError, match="allow_http"):
            load(url, endpoint=server.url, allow_http=False)
    assert not server.requests


@pytest.mark.parametrize("query", ["pw=s3cr3t", "k=s3cr3t", "s3cr3t", "file=a&u=s3cr3t", "filepin=s3cr3t"])
def test_a_short_secret_is_used_and_kept_nowhere(server, tmp_path, query):
    server.tamper = lambda request: request.query == query or request.send_status(403)
    url = f"{server.file}?{query}"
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
