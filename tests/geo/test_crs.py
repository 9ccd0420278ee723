"""Other tools pick up the CRS of each projected grid, with no help."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from fixtures import write
from grids import GRIDS, PROJECTED, apart, message

# The middle of every grid, and a point away from its axes.
ROWS, COLUMNS = [15, 20], [20, 27]


@pytest.fixture(params=PROJECTED)
def data(request, tmp_path):
    path = write(tmp_path / "a.grib", message(PROJECTED[request.param]))
    return xr.open_zarr(f"gribzarr://{path}", chunks=None)


def assert_places(field, crs, x, y):
    crs = pyproj.CRS(crs)
    longitude, latitude = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform(x, y)
    ours = [field[name].values[ROWS, COLUMNS] for name in ("latitude", "longitude")]
    assert apart(ours, (latitude, longitude)).max() < 1e-6


def test_rioxarray(data):
    pytest.importorskip("rioxarray")
    x, y = data.t.rio.transform() @ (np.add(COLUMNS, 0.5), np.add(ROWS, 0.5))
    assert_places(data.t, data.t.rio.crs.to_wkt(version="WKT2_2019"), x, y)


def test_rioxarray_on_latitudes_and_longitudes(tmp_path):
    pytest.importorskip("rioxarray")
    field = xr.open_dataset(write(tmp_path / "a.grib", message(GRIDS["greenwich"])), engine="gribzarr").t
    assert field.rio.crs.is_geographic
    assert field.rio.bounds() == (-20.5, 39.5, 20.5, 60.5)


def test_metpy(data):
    pytest.importorskip("metpy.xarray")
    field = data.metpy.parse_cf("t")
    assert_places(data.t, field.metpy.pyproj_crs, field.x.values[COLUMNS], field.y.values[ROWS])


def test_cartopy(data):
    pytest.importorskip("metpy.xarray")
    ccrs = pytest.importorskip("cartopy.crs")
    field = data.metpy.parse_cf("t")
    # MetPy converts every other kind.
    if data.crs.grid_mapping_name in ("lambert_azimuthal_equal_area", "transverse_mercator"):
        crs = ccrs.Projection(data.crs.crs_wkt)
        earth = crs.as_geodetic()
    else:
        crs = field.metpy.cartopy_crs
        earth = ccrs.Geodetic(crs.globe)
    places = earth.transform_points(crs, field.x.values[COLUMNS], field.y.values[ROWS])
    ours = [data[name].values[ROWS, COLUMNS] for name in ("latitude", "longitude")]
    assert apart(ours, (places[:, 1], places[:, 0])).max() < 1e-6


def test_the_crs_survives_netcdf(data, tmp_path):
    data.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc", decode_coords="all") as saved:
        crs = pyproj.CRS.from_cf(saved[saved.t.encoding["grid_mapping"]].attrs)
        assert_places(saved.t, crs, saved.x.values[COLUMNS], saved.y.values[ROWS])
