"""HTTPS, with an authority of our own."""

import contextlib
import os
import ssl

import pytest
import trustme
import xarray as xr
from fixtures import command, message, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import StorageError, UsageError

VARIABLES = "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "AWS_CA_BUNDLE"


def load(source, **options):
    return xr.open_dataset(source, engine="gribzarr", storage_options=options).load()


@contextlib.contextmanager
def https_server(folder, name="127.0.0.1"):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    with RangeServer(folder, tls=context) as server:
        server.bundle = folder / f"{server.server_port}.pem"
        authority.cert_pem.write_to_path(server.bundle)
        server.file = f"{server.url}/data/a.grib2"
        yield server


@pytest.fixture
def server(tmp_path):
    with https_server(tmp_path) as server:
        server.expected = load(write(tmp_path / "data/a.grib2", message(1), message(2, step=3)))
        yield server


@pytest.mark.parametrize("option", ["ca_bundle", "verify"])
def test_a_named_bundle_is_trusted(server, option):
    gribzarr.index(server.folder / "data", server.folder / "all.gribzarr")
    for url in (server.file, f"{server.url}/all.gribzarr"):
        xr.testing.assert_equal(load(url, **{option: server.bundle}), server.expected)
    options = server.as_s3(client_kwargs={option: str(server.bundle)})
    xr.testing.assert_equal(load("s3://data/a.grib2", **options), server.expected)


@pytest.mark.parametrize("variable", VARIABLES)
def test_a_bundle_in_the_environment_is_trusted(server, monkeypatch, variable):
    monkeypatch.setenv(variable, str(server.bundle))
    xr.testing.assert_equal(load(server.file), server.expected)


def test_a_bundle_in_a_profile_is_trusted(server, monkeypatch):
    config = write(server.folder / "config", f"[default]\nca_bundle = {server.bundle}\n".encode())
    monkeypatch.setenv("AWS_CONFIG_FILE", str(config))
    xr.testing.assert_equal(load("s3://data/a.grib2", endpoint_url=server.url), server.expected)


def test_a_named_bundle_replaces_all_others(server, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(server.bundle))
    with https_server(server.folder) as other, pytest.raises(StorageError, match="known authority"):
        load(server.file, ca_bundle=other.bundle)


def test_an_unknown_authority_is_refused_with_a_remedy(server):
    for url, options in ((server.file, {}), ("s3://data/a.grib2", server.as_s3())):
        with pytest.raises(StorageError, match=r"known authority.*ca_bundle"):
            load(url, **options)
    assert not server.requests
    xr.testing.assert_equal(load(server.file, verify=False), server.expected)


def test_a_certificate_for_another_name_is_refused(server):
    with (
        https_server(server.folder, "example.org") as other,
        pytest.raises(StorageError, match="not valid for"),
    ):
        load(other.file, ca_bundle=other.bundle)


def test_a_bundle_that_is_none_is_named(server):
    with pytest.raises(UsageError, match=r"verify.*PEM"):
        load(server.file, verify=server.folder / "absent.pem")
    with pytest.raises(StorageError, match=r"a\.grib2: it is not a file of PEM"):
        load(server.file, ca_bundle=server.folder / "data/a.grib2")


def test_a_system_with_no_authorities_still_checks_certificates(server, monkeypatch, tmp_path):
    """With these variables Linux shows no authorities, as in a slim container."""
    (tmp_path / "empty").mkdir()
    monkeypatch.setenv("SSL_CERT_FILE", os.devnull)
    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path / "empty"))
    # Only a client with authorities of its own gets as far as the server's certificate.
    assert "not from a known authority" in command("ls", server.file, check=False).stderr
    assert command("ls", server.file, f"--storage-option=ca_bundle={server.bundle}").returncode == 0
