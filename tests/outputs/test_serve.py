"""`gribzarr serve`, read by the real clients. Expected values come from ecCodes."""

import http.client
import json
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import command, message, ramp, reference, write
from grids import GRIDS, gaussian
from grids import message as on_grid
from servers import RangeServer
from serving import archive, serving

import gribzarr

JS = Path(__file__).parents[1] / "js"
FIELD = "/t/c/0/2/1/0/0"
LAMBERT = {
    "gridDefinitionTemplateNumber": 30,
    "shapeOfTheEarth": 6,
    "Nx": 8,
    "Ny": 5,
    "numberOfDataPoints": 40,
    "latitudeOfFirstGridPointInDegrees": 30,
    "longitudeOfFirstGridPointInDegrees": 250,
    "LaDInDegrees": 38.5,
    "LoVInDegrees": 262.5,
    "Latin1InDegrees": 38.5,
    "Latin2InDegrees": 38.5,
    "DxInMetres": 90000,
    "DyInMetres": 90000,
    "jScansPositively": 1,
}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("archive")
    expected = archive(folder)
    with serving(folder) as server:
        server.folder, server.expected = folder, expected
        yield server


@pytest.fixture(params=["url", "v2_url"], ids=["v3", "v2"])
def view(request):
    return request.param


def connect(server):
    return http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=60)


def ask(server, path, method="GET", **headers):
    connection = connect(server)
    connection.request(method, path, headers=headers)
    response = connection.getresponse()
    response.body = response.read()
    connection.close()
    return response


def test_xarray_reads_the_same_dataset_without_our_package(server, view, tmp_path):
    script = (
        "import pickle, sys, xarray; sys.modules['gribzarr'] = None;"
        "open(sys.argv[2], 'wb').write(pickle.dumps(xarray.open_zarr(sys.argv[1]).load()))"
    )
    line = [sys.executable, "-W", "error::UserWarning", "-c", script]
    subprocess.run([*line, getattr(server, view), tmp_path / "read"], check=True)
    served = np.load(tmp_path / "read", allow_pickle=True)
    np.testing.assert_array_equal(served.t, server.expected)
    xr.testing.assert_identical(served, xr.open_zarr(gribzarr.open_store(server.folder)).load())


def test_tensorstore(server, view):
    tensorstore = pytest.importorskip("tensorstore")
    driver = "zarr3" if view == "url" else "zarr"
    array = tensorstore.open({"driver": driver, "kvstore": f"{getattr(server, view)}/t/"}).result()
    np.testing.assert_array_equal(array.read().result(), server.expected)


def test_zarrita(server, view):
    if not (shutil.which("node") and (JS / "node_modules").is_dir()):
        pytest.skip("zarrita.js is absent; run `npm install` in tests/js")
    line = ["node", JS / "read.mjs", getattr(server, view), "t"]
    read = json.loads(subprocess.run(line, capture_output=True, check=True).stdout)
    values = np.array(read["values"], "f4").reshape(read["shape"])
    np.testing.assert_array_equal(values, server.expected)


@pytest.mark.parametrize("grid", [{}, LAMBERT], ids=["lat-lon", "lambert"])
def test_gdal_puts_each_value_where_eccodes_does(tmp_path, view, grid):
    rasterio = pytest.importorskip("rasterio")
    pyproj = pytest.importorskip("pyproj")
    field = message(ramp(280), **grid)
    handle = eccodes.codes_new_from_message(field)
    places = [eccodes.codes_get_array(handle, key) for key in ("longitudes", "latitudes")]
    eccodes.codes_release(handle)
    with (
        serving(write(tmp_path / "t.grib2", field)) as server,
        rasterio.open(f'ZARR:"/vsicurl/{getattr(server, view)}":/t:0:0:0') as raster,
    ):
        crs = pyproj.CRS(raster.crs.to_wkt())
        assert crs.is_projected == bool(grid)
        x, y = pyproj.Transformer.from_crs(crs.geodetic_crs, crs, always_xy=True).transform(*places)
        columns, rows, _ = np.reshape(~raster.transform, (3, 3)) @ [x, y, np.ones_like(x)]
        np.testing.assert_allclose([rows % 1, columns % 1], 0.5, atol=1e-3)
        values = raster.read(1)[rows.astype(int), columns.astype(int)]
    np.testing.assert_array_equal(values, reference(field))


def test_gaussian_latitudes_stay_true_and_gdal_takes_the_documented_edges(tmp_path):
    rasterio = pytest.importorskip("rasterio")
    source = write(tmp_path / "t.grib2", on_grid(GRIDS["gaussian"]))
    with serving(source) as server:
        data = xr.open_zarr(server.url)
        np.testing.assert_allclose(data.latitude, gaussian(16), atol=1e-6)
        name = f'ZARR:"/vsicurl/{server.v2_url}":/t{":0" * (data.t.ndim - 2)}'
        with rasterio.open(f"vrt://{name}?a_ullr=-2.8125,88.527,357.1875,-88.527") as raster:
            np.testing.assert_allclose([raster.xy(row, 0)[1] for row in range(32)], gaussian(16), atol=0.06)
            np.testing.assert_allclose(raster.xy(0, 63)[0], 354.375)
            np.testing.assert_array_equal(raster.read(1).ravel(), np.arange(64 * 32))


def test_remote_sources_and_one_that_goes(tmp_path):
    # Too large for the scan to have fetched, and so cached, all of it.
    fields = [message(ramp(7, (700, 1000)), step=step) for step in (0, 6)]
    source = write(tmp_path / "t.grib2", *fields)
    with RangeServer(tmp_path) as origin, serving(f"{origin.url}/t.grib2") as server:
        assert ask(server, "/t/c/0/0/0/0/0").body == reference(fields[0]).tobytes()
        source.unlink()
        assert ask(server, "/t/c/0/1/0/0/0").status == 500, "the origin's 404 must not pass through"


def test_head_and_ranges(server):
    whole = server.expected[0, 2, 1].tobytes()
    head = ask(server, FIELD, "HEAD")
    assert (head.status, head.headers["Content-Length"], head.body) == (200, "160", b"")
    for asked, part in [("3-70", slice(3, 71)), ("150-", slice(150, 160)), ("-5", slice(155, 160))]:
        response = ask(server, FIELD, Range=f"bytes={asked}")
        assert (response.status, response.body) == (206, whole[part])
        assert response.headers["Content-Range"] == f"bytes {part.start}-{part.stop - 1}/160"
    assert ask(server, FIELD, Range="bytes=0-99999").body == whole
    assert ask(server, FIELD, Range="bytes=160-").status == 416
    assert ask(server, FIELD, Range="bytes=0-1,5-6").body == whole
    assert ask(server, "/zarr.json", Range="bytes=0-0").body == b"{"


def test_nothing_but_the_dataset_is_served(server):
    source = server.folder / "f000.850.grib2"
    absent = ["/t/c/0/1/1/0/0", "/v2.zarr/t/0.1.1.0.0", "/t/c/0/3/0/0/0", "/t/c/0", "/t", "/%ff"]
    for path in [*absent, f"/{source.name}", str(source), f"/t/../{source.name}", "/.gaps/step"]:
        assert ask(server, path).status == 404, path
    for method in ["PUT", "POST", "DELETE"]:
        assert ask(server, FIELD, method).status == 405
    for path in ["/", "/zarr.json", "/v2.zarr/.zmetadata", "/.gaps/t"]:
        assert server.folder.name.encode() not in ask(server, path).body


def test_it_listens_on_loopback_and_checks_the_host(server):
    psutil = pytest.importorskip("psutil")
    listening = [it for it in psutil.Process(server.pid).net_connections() if it.status == "LISTEN"]
    assert [it.laddr.ip for it in listening] == ["127.0.0.1"]
    for host in ["localhost", "LOCALHOST:9000", "127.0.0.1:1", "[::1]:80"]:
        assert ask(server, FIELD, Host=host).status == 200, host
    for host in ["example.org", "localhost.example.org", "127.0.0.1.example.org:80", ""]:
        assert ask(server, FIELD, Host=host).status == 403, host
    with serving(server.folder, "--allow-host", "Data.Example.org") as proxied:
        assert ask(proxied, FIELD, Host="data.example.org:443").status == 200
        assert ask(proxied, FIELD, Host="example.org").status == 403


def test_cors_is_opt_in(server):
    def allowed(server, origin, path=FIELD, method="GET"):
        return ask(server, path, method, Origin=origin).headers["Access-Control-Allow-Origin"]

    app = "http://localhost:5173"
    assert allowed(server, app) is allowed(server, app, method="OPTIONS") is None
    with serving(server.folder, "--cors", f"{app}/") as shared:
        assert allowed(shared, app) == allowed(shared, app, method="OPTIONS") == app
        assert allowed(shared, app, "/t/c/0/1/1/0/0") == app, "a page must see a 404 to fill in NaN"
        assert allowed(shared, "http://localhost:5174") is None
    with serving(server.folder, "--cors") as shared:
        assert allowed(shared, app) == "*"


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(bytes(999))])
def test_a_failed_read_is_5xx_and_logged(tmp_path, damage):
    archive(tmp_path)
    with serving(tmp_path) as server:
        damage(tmp_path / "f012.500.grib2")
        for path in [FIELD, "/v2.zarr/t/0.2.1.0.0"]:
            response = ask(server, path)
            assert response.status == 500
            assert str(tmp_path).encode() not in response.body
            assert "f012.500.grib2" in server.stderr.readline()
        with pytest.raises(Exception, match="500"):
            xr.open_zarr(server.url, chunks=None).t.load()
        assert ask(server, "/t/c/0/0/0/0/0").status == 200


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
def test_200_clients_that_stall_are_served_in_bounded_memory(tmp_path):
    """Together they ask for 1.6 GB, and none reads until all have an answer."""
    field = message(np.random.default_rng(0).random((1000, 2000)), bits=8)
    expected = reference(field).tobytes()
    with serving(write(tmp_path / "t.grib2", field)) as server:
        clients = [connect(server) for _ in range(200)]
        for client in clients:
            client.connect()
            client.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
            client.request("GET", "/t/c/0/0/0/0/0")
        responses = [client.getresponse() for client in reversed(clients)]
        with ThreadPoolExecutor(8) as pool:
            assert all(pool.map(lambda response: response.read() == expected, responses))
        for client in clients:
            client.close()
        status = Path(f"/proc/{server.pid}/status").read_text()
    assert int(status.split("VmHWM:")[1].split()[0]) < 450 << 10


def test_clients_wait_when_they_outnumber_the_descriptors(tmp_path):
    resource = pytest.importorskip("resource")
    expected = archive(tmp_path)[0, 2, 1].tobytes()
    with serving(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))) as server:
        clients = [http.client.HTTPConnection(urlsplit(server.url).netloc, timeout=20) for _ in range(100)]
        for client in clients:
            client.connect()
        for client in clients:
            client.request("GET", FIELD)
        # No client closes its connection, as with a pool that keeps them for later.
        replies = [client.getresponse() for client in clients]
        assert {(reply.status, reply.read()) for reply in replies} == {(200, expected)}
        for client in clients:
            client.close()


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_stops_it_with_a_client_connected(server):
    with serving(server.folder) as other:
        client = connect(other)
        client.request("GET", FIELD)
        assert client.getresponse().status == 200
        other.send_signal(signal.SIGINT)
        assert other.wait(10) == -signal.SIGINT
        assert other.stderr.read() == ""
        client.close()


def test_mistakes_are_explained(server):
    def complaint(*arguments):
        return command("serve", server.folder, *arguments, check=False, timeout=60).stderr

    assert "--port 0 picks a free port" in complaint("--port", urlsplit(server.url).port)
    assert "http://localhost:5173" in complaint("--port", 0, "--cors", "localhost:5173")
