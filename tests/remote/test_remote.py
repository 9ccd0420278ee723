"""GRIB and indexes on a web server: opening, traffic, credentials, and indexes from strangers."""

import base64
import gzip
import multiprocessing
import pickle
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from fixtures import command, forecast, message, ramp, write
from servers import RangeServer

import gribzarr
from gribzarr.errors import DeniedError, GribzarrError, NotFoundError, StorageError, UsageError

SECRET = "hunter2-hunter2"
LOGIN = "Basic " + base64.b64encode(f"me:{SECRET}".encode()).decode()


def load(source, **options):
    return xr.open_dataset(source, engine="gribzarr", **options).load()


@pytest.fixture
def site(tmp_path):
    forecast(tmp_path / "site/data")
    with RangeServer(tmp_path / "site") as server:
        server.expected = load(tmp_path / "site/data")
        server.urls = [f"{server.url}/data/{path.name}" for path in sorted(server.folder.glob("data/*"))]
        yield server


def with_login(url):
    return url.replace("://", f"://me:{SECRET}@")


def demand(server, is_allowed):
    server.tamper = lambda request: is_allowed(request) or request.send_status(403)


def test_a_url_opens_in_each_way(site, open_dataset):
    local = load(site.folder / "data/t00.f000.grib2")
    xr.testing.assert_equal(open_dataset(site.urls[0]).load(), local)
    assert not site.requests_for("gribzarr.json")


@pytest.mark.parametrize("chunks", [None, {}])
def test_a_site_with_its_index_opens_in_each_way(site, open_dataset, chunks):
    gribzarr.index(site.folder / "data", site.folder / "all.gribzarr")
    xr.testing.assert_equal(open_dataset(f"{site.url}/all.gribzarr", chunks).load(), site.expected)
    assert len(site.requests_for(".grib2")) == 12


def test_an_index_of_urls_is_published_under_any_name(site):
    gribzarr.index(site.urls, site.folder / "catalogue")
    xr.testing.assert_equal(load(f"{site.url}/catalogue/"), site.expected)


def test_an_update_scans_only_what_changed(site, tmp_path):
    gribzarr.index(site.urls[:5], tmp_path / "index")
    write(site.folder / "data/t00.f000.grib2", message(7))
    changes = gribzarr.index(site.urls, tmp_path / "index").changes
    assert changes == {"added": 1, "changed": 1, "unchanged": 4, "removed": 0}
    xr.testing.assert_equal(load(tmp_path / "index"), load(site.folder / "data"))


def test_compressed_files_and_odd_names(site):
    plain = site.folder / "data/t00.f000.grib2"
    write(site.folder / "a b+é.grib2.gz", gzip.compress(plain.read_bytes()))
    xr.testing.assert_equal(load(f"{site.url}/a b+é.grib2.gz"), load(plain))


def test_what_a_web_server_cannot_do_is_named(site):
    for pattern in ("data/*.grib2", "data/"):
        with pytest.raises(UsageError, match="cannot be listed"):
            load(f"{site.url}/{pattern}")
    with pytest.raises(NotFoundError, match=r"absent\.grib2"):
        load(f"{site.url}/absent.grib2")
    with pytest.raises(UsageError, match="read-only"):
        gribzarr.index(site.urls, f"{site.url}/new.gribzarr")
    with pytest.raises(UsageError, match=r"acess_key.* is unknown"):
        load(site.urls, storage_options={"acess_key": SECRET})


def test_many_requests_fly_over_connections_that_are_reused(tmp_path):
    write(tmp_path / "a.grib2", *(message(step, step=step) for step in range(200)))
    with RangeServer(tmp_path, delay=0.05) as server:
        array = xr.open_dataset(f"{server.url}/a.grib2", engine="gribzarr", cache=False).t
        assert len(server.requests_for(".grib2")) < 10, "short messages are read through"
        first = array.values
        assert 16 <= server.most_in_flight <= 256
        assert server.connections < len(server.requests) / 2
        server.reset_counters()
        np.testing.assert_array_equal(array.values, first)
        assert not server.requests, "small reads are cached"


@pytest.mark.filterwarnings("ignore::gribzarr.errors.GribzarrWarning")
@pytest.mark.parametrize("fate", ["vanishes", "grows"])
def test_a_file_that_changes_during_the_scan_is_left_for_the_next_update(site, tmp_path, fate):
    path = write(site.folder / "late.grib2", *(message(step, step=step) for step in range(100, 110)))
    content, urls = path.read_bytes(), [*site.urls, f"{site.url}/late.grib2"]

    def download(request):
        if request.path.endswith("late.grib2") and request.start > 0:
            site.tamper = None
            path.unlink() if fate == "vanishes" else path.write_bytes(content + message(step=110))
            request.send_status(404)
            site.plan(request)

    site.tamper = download
    assert set(gribzarr.index(urls, tmp_path / "index").fields().source) == set(site.urls)
    path.write_bytes(content)
    assert gribzarr.index(urls, tmp_path / "index").changes["added"] == 1


def send_sum(array, pipe):
    pipe.send(float(array.sum()))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_a_forked_child_makes_its_own_connections(site):
    array = xr.open_dataset(site.urls, engine="gribzarr", cache=False).t
    array[0].load()
    receiver, sender = multiprocessing.Pipe()
    child = multiprocessing.get_context("fork").Process(target=send_sum, args=(array, sender), daemon=True)
    child.start()
    assert receiver.poll(60)
    assert receiver.recv() == float(array.sum()) == float(site.expected.t.sum())
    child.join()


CREDENTIALS = {
    "login": (with_login, {}, lambda request: request.headers.get("authorization") == LOGIN),
    "signature": (
        lambda url: f"{url}?Expires=1&Signature={SECRET}",
        {},
        lambda request: SECRET in request.query,
    ),
    "password": (
        str,
        {"username": "me", "password": SECRET},
        lambda request: request.headers.get("authorization") == LOGIN,
    ),
    "header": (str, {"headers": {"X-Key": SECRET}}, lambda request: request.headers.get("x-key") == SECRET),
}


@pytest.mark.parametrize("kind", CREDENTIALS)
def test_credentials_are_used_and_kept_nowhere(site, tmp_path, kind):
    typed, options, is_allowed = CREDENTIALS[kind]
    demand(site, is_allowed)
    urls = [typed(url) for url in site.urls]
    index = gribzarr.index(urls, tmp_path / "index", storage_options=options)
    store = gribzarr.open_store(index)
    dataset = xr.open_zarr(pickle.loads(pickle.dumps(store)), chunks=None)
    xr.testing.assert_equal(dataset.load(), site.expected)

    assert list(index.fields().source.unique()) == site.urls
    shown = [index, store, dataset, [(it.attrs, it.encoding) for it in (dataset, dataset.t)]]
    for source in (typed(f"{site.url}/absent.grib2"), typed(f"{site.url}/*.grib2")):
        with pytest.raises(GribzarrError) as caught:
            load(source, storage_options=options)
        shown += [caught.value, caught.value.file]
    site.tamper = lambda request: setattr(request, "reset_after", -1)
    with pytest.raises(StorageError) as caught:
        load(urls, storage_options=options | {"max_retries": 0})
    assert SECRET not in repr([*shown, caught.value])

    demand(site, is_allowed)
    with pytest.raises(StorageError, match=r"403.*credentials"):
        load(tmp_path / "index")
    later = load(tmp_path / "index", storage_options=options, allow=typed(f"{site.url}/data"))
    xr.testing.assert_equal(later, site.expected)


def test_the_command_shows_no_credentials(site, tmp_path):
    done = command("index", with_login(site.urls[0]), "-o", tmp_path / "index")
    failed = command("ls", with_login(f"{site.url}/absent.grib2?token={SECRET}"), check=False)
    assert "absent.grib2" in failed.stderr
    assert SECRET not in done.stdout + done.stderr + failed.stderr


def test_a_query_that_chooses_a_file_is_kept(site):
    index = gribzarr.index(f"{site.urls[0]}?file=gfs.t00z.pgrb2.f000&var_TMP=on&token={SECRET}")
    assert index.fields().source[0] == f"{site.urls[0]}?file=gfs.t00z.pgrb2.f000&var_TMP=on"


def test_credentials_do_not_follow_a_redirect_to_another_server(site):
    with RangeServer(site.folder) as mirror:
        site.tamper = lambda request: request.send_status(302, Location=mirror.url + request.path)
        urls = [with_login(url) for url in site.urls]
        xr.testing.assert_equal(load(urls, storage_options={"headers": {"X-Key": SECRET}}), site.expected)
    assert not any({"authorization", "x-key"} & set(request.headers) for request in mirror.requests)


def test_a_remote_index_reads_local_files_only_where_allowed(site, tmp_path, open_dataset):
    private = shutil.move(site.folder / "data", tmp_path / "private")
    gribzarr.index(private, site.folder / "stranger.gribzarr")
    url = f"{site.url}/stranger.gribzarr"
    for options in ({}, {"allow": tmp_path / "priv"}, {"allow": site.url}):
        with pytest.raises(DeniedError, match="allow"):
            open_dataset(url, **options).load()
    with pytest.raises(DeniedError):
        pickle.loads(pickle.dumps(open_dataset(url, variables="t"))).load()
    xr.testing.assert_equal(open_dataset(url, allow=private).load(), site.expected)


def test_a_remote_index_sends_credentials_elsewhere_only_where_allowed(site, tmp_path):
    gribzarr.index(site.urls, tmp_path / "other/stranger.gribzarr")
    options = {"headers": {"X-Key": SECRET}}
    with RangeServer(tmp_path / "other") as other:
        url = with_login(f"{other.url}/stranger.gribzarr")
        site.reset_counters()
        xr.testing.assert_equal(load(url, storage_options=options), site.expected)
        assert not any({"authorization", "x-key"} & set(request.headers) for request in site.requests)
        assert all(request.headers["authorization"] == LOGIN for request in other.requests)

        demand(site, lambda request: request.headers.get("x-key") == SECRET)
        with pytest.raises(DeniedError, match=f'allow=."{site.url}"'):
            load(url, storage_options=options)
        xr.testing.assert_equal(load(url, storage_options=options, allow=site.url), site.expected)


def test_a_published_index_holds_each_file_to_the_version_first_read(site):
    path = write(site.folder / "archive/a #1 100%.grib2", message(ramp(1)))
    gribzarr.index(path, site.folder / "archive/index")
    field = xr.open_dataset(f"{site.url}/archive/index", engine="gribzarr", cache=False).t
    np.testing.assert_array_equal(field.squeeze(), ramp(1))
    write(path, message(ramp(1)[::-1]))
    with pytest.raises(gribzarr.SourceChangedError):
        field.load()


def test_a_query_that_is_not_stored_cannot_replace_the_fields_of_another(site, tmp_path):
    def choose(request):
        request.path = f"/data/t00.f00{request.query[-1]}.grib2"
        site.plan(request)

    site.tamper = choose
    gribzarr.index(f"{site.url}/get?which=forecast-step-0", tmp_path / "index")
    with pytest.raises(UsageError, match="other fields under this URL"):
        gribzarr.index(f"{site.url}/get?which=forecast-step-3", tmp_path / "index")
    for step in (0, 3):
        gribzarr.index(f"{site.url}/get?name=forecast-step-{step}", tmp_path / "named")
    assert load(tmp_path / "named").sizes["step"] == 2


def test_a_file_with_no_validator_is_scanned_again(site, tmp_path):
    site.validators = ()
    for value in (1, 2):
        write(site.folder / "latest", message(value, step=value))
        gribzarr.index(f"{site.url}/latest", tmp_path / "index")
    np.testing.assert_array_equal(load(tmp_path / "index").t.squeeze(), ramp(2))


@pytest.mark.parametrize("spell", [" {}".format, "simplecache::{}".format, Path])
def test_a_misspelt_url_is_not_quoted(spell, site):
    with pytest.raises(UsageError, match="give the URL alone") as refusal:
        gribzarr.index(spell(site.url.replace("//", f"//me:{SECRET}@") + "/a"))
    assert SECRET not in str(refusal.value)


def test_a_file_behind_a_token_may_roll_over(site, tmp_path):
    url = f"{site.url}/latest?token={SECRET}"
    for value in (1, 2):
        write(site.folder / "latest", message(value, step=value), bytes(value))
        gribzarr.index(url, tmp_path / "index")
    np.testing.assert_array_equal(load(tmp_path / "index", allow=url).t.squeeze(), ramp(2))


def test_the_first_of_equal_copies_is_read(site):
    for name in "dated", "latest":
        write(site.folder / name, message(1))
    index = gribzarr.index([f"{site.url}/dated", f"{site.url}/latest"])
    (site.folder / "latest").unlink()
    np.testing.assert_array_equal(load(index).t.squeeze(), ramp(1))


def test_closing_a_dataset_closes_its_connections(site):
    with xr.open_dataset(site.urls, engine="gribzarr", cache=False) as dataset:
        dataset.t[0].load()
    deadline = time.monotonic() + 5
    while site.open_connections and time.monotonic() < deadline:
        time.sleep(0.01)
    assert not site.open_connections
    xr.testing.assert_equal(dataset.load(), site.expected)
