"""The region and endpoint that an Icechunk export records for files in S3."""

import pytest
from fixtures import command, message, write
from servers import RangeServer, s3_server

import gribzarr

icechunk = pytest.importorskip("icechunk")


def site(output):
    config = icechunk.Repository.fetch_config(icechunk.local_filesystem_storage(str(output)))
    (container,) = config.virtual_chunk_containers.values()
    return container.store[0].region, container.store[0].endpoint_url


@pytest.fixture
def server(tmp_path):
    write(tmp_path / "data/a.grib2", message(1))
    with RangeServer(tmp_path) as server:
        yield server


def test_the_region_is_the_buckets_own(tmp_path):
    with s3_server() as (client, options):
        client.create_bucket(Bucket="nordic", CreateBucketConfiguration={"LocationConstraint": "eu-north-1"})
        client.put_object(Bucket="nordic", Key="a.grib2", Body=message(1))
        gribzarr.export("s3://nordic/a.grib2", tmp_path / "a.icechunk", storage_options=options)
    assert site(tmp_path / "a.icechunk") == ("eu-north-1", options["endpoint_url"])


@pytest.mark.parametrize("check", [[], ["--no-check"]])
def test_a_stored_index_has_the_region_that_a_redirect_names(server, tmp_path, check):
    def redirect(request):
        if "/eu-west-1/" not in request.headers.get("authorization", ""):
            request.send_status(301, **{"x-amz-bucket-region": "eu-west-1"})

    server.tamper = redirect
    gribzarr.index("s3://data/a.grib2", tmp_path / "index", storage_options=server.as_s3())
    options = [f"--storage-option={key}={value}" for key, value in server.as_s3().items()]
    command("export", tmp_path / "index", tmp_path / "a.icechunk", *options, *check)
    assert site(tmp_path / "a.icechunk") == ("eu-west-1", server.url)


@pytest.mark.parametrize(("config", "region"), [("", "us-east-1"), ("region = ap-south-1", "ap-south-1")])
def test_a_rewritten_prefix_has_the_configured_region(server, tmp_path, monkeypatch, config, region):
    profile = f"[default]\nendpoint_url = {server.url}\n{config}"
    monkeypatch.setenv("AWS_CONFIG_FILE", str(write(tmp_path / "config", profile.encode())))
    gribzarr.export(tmp_path / "data", tmp_path / "a.icechunk", rewrite_prefix=(tmp_path, "s3://mirror"))
    assert site(tmp_path / "a.icechunk") == (region, server.url)
    assert not server.requests
