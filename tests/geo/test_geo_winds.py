"""Grid-relative winds, against the directions that PROJ gives."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from fixtures import write
from grids import GRIDS, LAMBERT, PROJECTED, U, V, message, opened

import gribzarr

pytestmark = pytest.mark.filterwarnings("error")
CONFORMAL = sorted(PROJECTED.keys() - {"albers", "azimuthal", "space view"})
TARGET = {"latitude": np.arange(34, 41, 0.7), "longitude": np.arange(-110, -100, 0.7)}


def wind_messages(keys, follows_grid=1, **more):
    increments_given = 0x80 if keys.get("sample") == "GRIB1" else 0x30
    keys = keys | {"resolutionAndComponentFlags": increments_given | 0x08 * follows_grid} | more
    size = keys.get("Ni", keys.get("Nx")) * keys.get("Nj", keys.get("Ny"))
    return message(keys | U, np.full(size, 3.0)), message(keys | V, np.full(size, 4.0))


def expected_winds(crs, latitude, longitude):
    """The wind (3, 4), from the direction in which a step north moves on the map."""
    crs = pyproj.CRS(crs.attrs["crs_wkt"])
    project = pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True).transform
    latitude, longitude = (np.array(axis) for axis in xr.broadcast(latitude, longitude))
    (x0, y0), (x1, y1) = project(longitude, latitude - 1e-4), project(longitude, latitude + 1e-4)
    north = (x1 - x0) * (np.cos(np.radians(y0)) if crs.is_geographic else 1) + 1j * (y1 - y0)
    wind = (3 + 4j) * 1j * abs(north) / north
    return wind.real, wind.imag


@pytest.mark.parametrize("name", CONFORMAL)
def test_winds_turn_as_in_proj(tmp_path, name):
    data = opened(tmp_path / "a.grib", *wind_messages(GRIDS[name]))
    assert data.u.attrs["GRIB_uvRelativeToGrid"] == 1
    assert data.u.attrs["standard_name"] == ("eastward_wind" if name.startswith("mercator") else "x_wind")
    east, north = gribzarr.earth_winds(data.u, data.v)
    np.testing.assert_allclose(
        [east.squeeze(), north.squeeze()], expected_winds(data.crs, data.latitude, data.longitude), atol=1e-4
    )
    assert [part.attrs["standard_name"] for part in (east, north)] == ["eastward_wind", "northward_wind"]
    assert east.attrs["GRIB_uvRelativeToGrid"] == north.attrs["GRIB_uvRelativeToGrid"] == 0
    assert data.u.attrs["GRIB_uvRelativeToGrid"] == 1
    xr.testing.assert_identical(gribzarr.earth_winds(east, north)[0], east)


def test_earth_relative_winds_are_left_alone(tmp_path):
    data = opened(tmp_path / "a.grib", *wind_messages(LAMBERT, follows_grid=0))
    assert data.u.attrs["GRIB_uvRelativeToGrid"] == 0
    xr.testing.assert_identical(gribzarr.earth_winds(data.u, data.v)[1], data.v)
    assert (gribzarr.regrid(data, TARGET).u == 3).all()


@pytest.fixture(params=["memory", "lazy", "dask", "netcdf"])
def data(request, tmp_path):
    fields = [field for step in range(3) for field in wind_messages(LAMBERT, forecastTime=step)]
    path = write(tmp_path / "a.grib", *fields)
    data = xr.open_dataset(path, engine="gribzarr")
    if request.param == "dask":
        data = data.chunk(step=1, x=25)
    if request.param == "netcdf":
        data.to_netcdf(tmp_path / "a.nc")
        data = xr.open_dataset(tmp_path / "a.nc")
    with data:
        yield data.load() if request.param == "memory" else data


def assert_turned(east, north, crs):
    expected = expected_winds(crs, east.latitude, east.longitude)
    dims = xr.broadcast(east.latitude, east.longitude)[0].dims
    for part, values in zip((east, north), expected, strict=True):
        assert abs(part.variable - xr.Variable(dims, values)).max(skipna=False) < 1e-4
        assert part.attrs["GRIB_uvRelativeToGrid"] == 0


@pytest.mark.parametrize(
    "select",
    [
        lambda part: part,
        lambda part: part.isel(step=1, x=slice(30, 3, -3), y=[7, 2]),
        lambda part: part.isel(x=5, y=9),
        lambda part: part.isel(x=5),
        lambda part: part.transpose("x", "step", ...),
        lambda part: gribzarr.crop(part, -110, 33, -105, 36),
        lambda part: gribzarr.at(part, part.latitude[3:9:5, 4].values, part.longitude[3:9:5, 4].values),
        lambda part: gribzarr.at(part, part.latitude[3, 4].values, part.longitude[3, 4].values),
    ],
)
def test_turning_and_selecting_go_in_either_order(data, select):
    assert_turned(*gribzarr.earth_winds(select(data.u), select(data.v)), data.crs)
    east, north = gribzarr.earth_winds(data.u, data.v)
    assert (east.chunks is None, east.variable._in_memory) == (
        data.u.chunks is None,
        data.u.variable._in_memory,
    )
    assert_turned(select(east), select(north), data.crs)


def test_regrid_turns_pairs(data):
    result = gribzarr.regrid(data.assign(gust_u=data.u, gust_v=data.v), TARGET)
    assert_turned(result.u, result.v, data.crs)
    assert_turned(result.gust_u, result.gust_v, data.crs)
    renamed = gribzarr.regrid(data.rename(u="zonal", v="meridional"), TARGET)
    assert_turned(renamed.zonal, renamed.meridional, data.crs)


def test_a_lone_component_says_which_grid_it_follows(data):
    with pytest.warns(UserWarning, match="still follows the axes of its old grid"):
        u, v = (gribzarr.regrid(part, TARGET) for part in (data.u, data.v))
    assert u.attrs["GRIB_uvRelativeToGrid"] == 1
    assert_turned(*gribzarr.earth_winds(u, v), data.crs)


def test_mistakes_are_named(data):
    for u, v, text in [
        (data.u.drop_attrs(deep=False), data.v, "GRIB_uvRelativeToGrid"),
        (data.u, data.v.isel(x=slice(1, None)), "one grid"),
        (data.u.isel(x=slice(-1)), data.v.isel(x=slice(1, None)), "same lengths and labels"),
        (data.u.drop_vars("crs"), data.v, "`crs` was dropped"),
    ]:
        with pytest.raises(ValueError, match=text):
            gribzarr.earth_winds(u, v)
