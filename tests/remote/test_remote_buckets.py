"""GRIB and indexes in buckets: moto's S3, and as much of Google and Azure as a mock can show."""

import base64
import concurrent.futures
import email.utils
import pickle
import urllib.parse
import uuid

import pytest
import xarray as xr
from fixtures import forecast
from servers import RangeServer, s3_server

import gribzarr
from gribzarr.errors import BadIndexError, DeniedError, NotFoundError, SourceChangedError, StorageError


def load(source, **options):
    return xr.open_dataset(source, engine="gribzarr", **options).load()


@pytest.fixture(scope="module")
def s3():
    pytest.importorskip("moto")
    with s3_server() as started:
        yield started


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    for run in (0, 6):
        forecast(folder / f"gfs/{run:02}", runs=[run], steps=[0, 3])
    return folder


class Bucket:
    def __init__(self, s3, local, acl="private"):
        (self.client, self.options), self.name = s3, uuid.uuid4().hex
        self.url = f"s3://{self.name}"
        self.client.create_bucket(Bucket=self.name, ACL=acl)
        for path in local.rglob("*.grib2"):
            self.put(path.relative_to(local).as_posix(), path.read_bytes(), ACL=acl)

    def put(self, key, body, **options):
        self.client.put_object(Bucket=self.name, Key=key, Body=body, **options)

    def index(self, sources, output="all.gribzarr", **options):
        urls = [f"{self.url}/{key}" for key in (sources, output)]
        return gribzarr.index(*urls, storage_options=self.options, **options)


@pytest.fixture
def bucket(s3, local):
    return Bucket(s3, local)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("", "00.f000 00.f003 06.f000 06.f003"),
        ("gfs/06/", "06.f000 06.f003"),
        ("gfs/00/t00.f003.grib2", "00.f003"),
        ("gfs/*/*.f003.grib2", "00.f003 06.f003"),
        ("**/t06*", "06.f000 06.f003"),
        ("gfs/0?/t0[0-5].f{000,006}.grib2", "00.f000"),
    ],
)
def test_keys_prefixes_and_globs(bucket, pattern, names):
    sources = gribzarr.index(f"{bucket.url}/{pattern}", storage_options=bucket.options).fields().source
    assert list(sources.unique()) == [f"{bucket.url}/gfs/{name[:2]}/t{name}.grib2" for name in names.split()]


def test_what_is_absent_is_named(bucket):
    for url in (f"{bucket.url}/gf", f"{bucket.url}/gfs/*.nc", "s3://no-such-bucket/gfs"):
        with pytest.raises(NotFoundError) as caught:
            load(url, storage_options=bucket.options)
        assert caught.value.file == url


def test_sources_and_an_index_open_in_each_way(bucket, local, open_dataset):
    bucket.index("gfs")
    for source in ("gfs/*/*.grib2", "all.gribzarr"):
        dataset = open_dataset(f"{bucket.url}/{source}", storage_options=bucket.options)
        xr.testing.assert_equal(pickle.loads(pickle.dumps(dataset)).load(), load(local))
        assert "dummy" not in repr([dataset, dataset.encoding, dataset.t.attrs, dataset.t.encoding])


def test_options_as_fsspec_spells_them(bucket, local):
    endpoint = {"endpoint_url": bucket.options["endpoint_url"], "region_name": "us-east-1"}
    options = {"key": "dummy-key", "secret": "dummy-secret", "client_kwargs": endpoint}
    dataset = xr.open_zarr(f"gribzarr://{bucket.url}/gfs", storage_options=options)
    xr.testing.assert_equal(dataset.load(), load(local))


def test_the_environment_gives_keys_and_endpoint(bucket, local, monkeypatch):
    monkeypatch.setenv("AWS_ENDPOINT_URL", bucket.options["endpoint_url"])
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
    xr.testing.assert_equal(load(f"{bucket.url}/gfs"), load(local))
    with pytest.raises(StorageError, match=r"403.*without credentials"):
        load(f"{bucket.url}/gfs", storage_options={"anon": True})


@pytest.mark.parametrize("scheme", ["s3", "gs"])
def test_a_public_bucket(s3, local, scheme):
    """Google's XML interface reads and lists as S3's does."""
    bucket = Bucket(s3, local, acl="public-read")
    options = {"anon": True, "endpoint_url": bucket.options["endpoint_url"]}
    dataset = load(f"{scheme}://{bucket.name}/gfs/*/*.grib2", storage_options=options)
    xr.testing.assert_equal(dataset, load(local))


def test_an_index_in_a_bucket_is_updated_and_an_open_dataset_keeps_its_version(bucket, local):
    old = xr.open_dataset(bucket.index("gfs/00"), engine="gribzarr")
    assert bucket.index("").changes == {"added": 2, "changed": 0, "unchanged": 2, "removed": 0}
    xr.testing.assert_equal(load(f"{bucket.url}/all.gribzarr", storage_options=bucket.options), load(local))
    xr.testing.assert_equal(old.load(), load(local / "gfs/00"))
    with pytest.raises(BadIndexError, match="not a gribzarr index"):
        bucket.index("gfs/00", output="gfs/06")


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_writer_loses_nothing(bucket, local, exists):
    class Overtaken(concurrent.futures.ThreadPoolExecutor):
        rival = None

        def submit(self, *arguments, **options):
            self.rival = self.rival or bucket.index("gfs/06")
            return super().submit(*arguments, **options)

    if exists:
        bucket.index("gfs/00/t00.f000.grib2")
    with Overtaken(1) as executor:
        bucket.index("gfs/00", executor=executor)
    xr.testing.assert_equal(load(f"{bucket.url}/all.gribzarr", storage_options=bucket.options), load(local))


def test_a_replaced_object_is_an_error(bucket, local):
    index = bucket.index("gfs")
    bucket.put("gfs/00/t00.f000.grib2", (local / "gfs/00/t00.f003.grib2").read_bytes())
    with pytest.raises(SourceChangedError, match=r"t00\.f000"):
        load(index)


def test_an_index_uses_credentials_in_another_bucket_only_where_allowed(s3, bucket, local):
    url = f"{Bucket(s3, local).url}/stranger.gribzarr"
    gribzarr.index(f"{bucket.url}/gfs", url, storage_options=bucket.options)
    with pytest.raises(DeniedError, match="allow"):
        load(url, storage_options=bucket.options)
    xr.testing.assert_equal(load(url, storage_options=bucket.options, allow=bucket.url), load(local))


def azure_listing(server, request):
    prefix = urllib.parse.parse_qs(request.query).get("prefix", [""])[0]
    container, blobs = server.folder / request.path.strip("/"), ""
    for path in sorted(container.glob(f"{prefix}**/*.grib2")):
        stat = path.stat()
        blobs += f"""<Blob><Name>{path.relative_to(container).as_posix()}</Name><Properties>
            <Last-Modified>{email.utils.formatdate(stat.st_mtime, usegmt=True)}</Last-Modified>
            <Etag>{stat.st_mtime_ns:x}-{stat.st_size:x}</Etag><Content-Type>grib</Content-Type>
            <Content-Length>{stat.st_size}</Content-Length></Properties></Blob>"""
    return f"<EnumerationResults><Blobs>{blobs}</Blobs></EnumerationResults>".encode()


def test_azure_by_a_connection_string(local):
    with RangeServer(local) as server:
        server.tamper = lambda it: "comp=list" in it.query and it.send_body(azure_listing(server, it))
        key = base64.b64encode(b"dummy").decode()
        options = {"connection_string": f"AccountName=me;AccountKey={key};BlobEndpoint={server.url}"}
        xr.testing.assert_equal(load("az://gfs/06", storage_options=options), load(local / "gfs/06"))
    assert all(request.headers["authorization"].startswith("SharedKey me:") for request in server.requests)


def test_an_index_in_another_place_may_read_the_sources_that_were_typed(s3, local, bucket):
    other = Bucket(s3, local)
    for name, sources in {"local": local, "far": f"{other.url}/gfs"}.items():
        output = f"{bucket.url}/{name}.gribzarr"
        index = gribzarr.index(sources, output, storage_options=bucket.options, seek_points=True)
        xr.testing.assert_equal(load(index), load(local))


def test_an_output_that_is_an_object_is_refused(bucket):
    with pytest.raises(BadIndexError, match="not a gribzarr index"):
        bucket.index("gfs", "gfs/00/t00.f000.grib2")


def test_typed_sources_allow_no_other_file(bucket, tmp_path):
    output, options = f"{bucket.url}/index", {"storage_options": bucket.options}
    gribzarr.index(forecast(tmp_path / "private", runs=[0]), output, **options)
    index = gribzarr.index(f"{forecast(tmp_path, runs=[6])}/*.grib2", output, **options)
    with pytest.raises(DeniedError, match="private"):
        load(index)
