"""Reading GRIB, and reading and writing an index, on servers that we did not write."""

import concurrent.futures
import datetime
import uuid

import pytest
import xarray as xr
from fixtures import command, forecast, message
from real_servers import AZURE_KEY, azurite, seaweedfs

import gribzarr
from gribzarr.errors import BadIndexError, SourceChangedError, StorageError

EXPIRY = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)


def load(source, **options):
    return xr.open_dataset(source, engine="gribzarr", **options).load()


class SeaweedFS:
    scheme, start = "s3", staticmethod(seaweedfs)

    def __init__(self, client, endpoint):
        self.client = client
        self.anonymous = {"endpoint_url": endpoint}
        self.options = self.anonymous | {"key": "admin", "secret": "admin-secret"}
        self.strangers = [
            self.anonymous | {"key": "scoped", "secret": "scoped-secret"},
            self.anonymous | {"key": "unknown", "secret": "wrong-secret"},
        ]

    def put(self, bucket, key, body):
        self.client.put_object(Bucket=bucket, Key=key, Body=body)

    def keys(self, bucket, prefix):
        return {it["Key"] for it in self.client.list_objects_v2(Bucket=bucket, Prefix=prefix)["Contents"]}

    def delete(self, bucket, key):
        self.client.delete_object(Bucket=bucket, Key=key)

    def signed_url(self, bucket, key):
        return self.client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key})


class Azurite:
    scheme, start = "az", staticmethod(azurite)

    def __init__(self, client, connection):
        self.client = client
        self.anonymous = {"account_name": "me", "endpoint": client.url.rstrip("/")}
        self.options = {"connection_string": connection}
        self.strangers = [self.anonymous | {"account_key": "d3Jvbmc="}]

    def put(self, bucket, key, body):
        self.client.get_blob_client(bucket, key).upload_blob(body, overwrite=True)

    def keys(self, bucket, prefix):
        return {it.name for it in self.client.get_container_client(bucket).list_blobs(prefix)}

    def delete(self, bucket, key):
        self.client.get_blob_client(bucket, key).delete_blob()

    def signed_url(self, bucket, key):
        from azure.storage.blob import generate_blob_sas

        token = generate_blob_sas("me", bucket, key, account_key=AZURE_KEY, permission="r", expiry=EXPIRY)
        return f"{self.client.get_blob_client(bucket, key).url}?{token}"


@pytest.fixture(scope="module", params=[SeaweedFS, Azurite])
def server(request, tmp_path_factory):
    with request.param.start(tmp_path_factory.mktemp("server")) as started:
        yield request.param(*started)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    folder = tmp_path_factory.mktemp("local")
    for run in (0, 6):
        forecast(folder / f"gfs/{run:02}", runs=[run], steps=[0, 3])
    return folder


def upload(server, local, bucket="private"):
    """Copies the files to a new folder, and gives its key and URL."""
    prefix = f"a b+é={uuid.uuid4().hex}"
    for path in local.rglob("*.grib2"):
        server.put(bucket, f"{prefix}/{path.relative_to(local).as_posix()}", path.read_bytes())
    return prefix, f"{server.scheme}://{bucket}/{prefix}"


def test_files_are_read_by_key_prefix_and_glob(server, local):
    _, url = upload(server, local)
    for pattern in ("gfs/00/t00.f003.grib2", "gfs", "gfs/*/*.f000.grib2"):
        xr.testing.assert_equal(
            load(f"{url}/{pattern}", storage_options=server.options), load(local / pattern)
        )


def test_an_index_is_written_updated_and_read(server, local, open_dataset):
    _, url = upload(server, local)
    output, options = f"{url}/all.gribzarr", {"storage_options": server.options}
    old = xr.open_dataset(gribzarr.index(f"{url}/gfs/00", output, **options), engine="gribzarr")
    changes = gribzarr.index(url, output, seek_points=True, **options).changes
    assert changes["added"] == 2
    xr.testing.assert_equal(open_dataset(output, **options).load(), load(local))
    xr.testing.assert_equal(old.load(), load(local / "gfs/00"))


def test_the_command_indexes_and_verifies(server, local):
    _, url = upload(server, local)
    options = [f"--storage-option={key}={value}" for key, value in server.options.items()]
    command("index", f"{url}/gfs", "-o", f"{url}/index", *options)
    assert command("verify", "--deep", "--strict", f"{url}/index", *options).returncode == 0


@pytest.mark.parametrize("exists", [False, True])
def test_a_second_writer_loses_nothing(server, local, exists):
    _, url = upload(server, local)

    def index(sources, **options):
        return gribzarr.index(f"{url}/{sources}", f"{url}/index", storage_options=server.options, **options)

    class Overtaken(concurrent.futures.ThreadPoolExecutor):
        rival = None

        def submit(self, *arguments, **options):
            self.rival = self.rival or index("gfs/06")
            return super().submit(*arguments, **options)

    if exists:
        index("gfs/00/t00.f000.grib2")
    with Overtaken(1) as executor:
        index("gfs/00", executor=executor)
    xr.testing.assert_equal(load(f"{url}/index", storage_options=server.options), load(local))


def test_a_folder_of_other_files_is_no_place_for_an_index(server, local):
    prefix, url = upload(server, local)
    before = server.keys("private", prefix)
    with pytest.raises(BadIndexError):
        gribzarr.index(f"{url}/gfs/00", f"{url}/gfs/06", storage_options=server.options)
    # This name only starts as another does.
    gribzarr.index(f"{url}/gfs/00", f"{url}/gfs/0", storage_options=server.options)
    assert before < server.keys("private", prefix)


def test_a_replaced_or_deleted_file_is_an_error(server, local):
    prefix, url = upload(server, local)
    first, second = (
        gribzarr.index(f"{url}/gfs/{run}", storage_options=server.options) for run in ("00", "06")
    )
    server.put("private", f"{prefix}/gfs/00/t00.f000.grib2", message(7))
    server.delete("private", f"{prefix}/gfs/06/t06.f000.grib2")
    for index in (first, second):
        with pytest.raises(SourceChangedError, match=r"f000\.grib2"):
            load(index)


def test_a_public_bucket_opens_with_no_credentials_or_unrelated_ones(server, local):
    _, url = upload(server, local, "public")
    for options in (server.anonymous, *server.strangers):
        xr.testing.assert_equal(load(f"{url}/gfs", storage_options=options), load(local))


def test_a_private_bucket_refuses_strangers_and_is_not_called_empty(server, local):
    _, url = upload(server, local)
    for options in (server.anonymous, *server.strangers):
        with pytest.raises(StorageError, match=r"40[13].*credentials") as refusal:
            load(f"{url}/gfs", storage_options=options)
        assert "-secret" not in str(refusal.value)


def test_a_signed_url_is_used_and_not_stored(server, local):
    prefix, _ = upload(server, local)
    url = server.signed_url("private", f"{prefix}/gfs/00/t00.f000.grib2")
    index = gribzarr.index(url)
    assert set(index.fields().source) == {url.partition("?")[0]}
    xr.testing.assert_equal(load(index), load(local / "gfs/00/t00.f000.grib2"))
