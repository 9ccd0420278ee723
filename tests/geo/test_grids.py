"""The points of every kind of grid and scanning mode, against ecCodes, PROJ and the standard."""

import numpy as np
import pyproj
import pytest
import xarray as xr
from fixtures import sections, write
from grids import (
    GRIDS,
    LAMBERT,
    POLE,
    PROJECTED,
    apart,
    box,
    degrees,
    eccodes_points,
    first,
    gaussian,
    last,
    listed,
    message,
    opened,
    points,
    template,
)

import gribzarr

# ecCodes has no points for the first three, and misplaces the others.
UNPLACED = {"albers", "transverse mercator", "polar south", "polar south grib1", "staggered"}
PLACED_BY_ECCODES = sorted(GRIDS.keys() - UNPLACED)
MODES = range(0, 0x100, 0x10)
pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("name", PLACED_BY_ECCODES)
def test_points_are_those_of_eccodes(tmp_path, name):
    encoded = message(GRIDS[name])
    field = opened(tmp_path / "a.grib", encoded).t
    error = apart(points(field), eccodes_points(encoded))
    # Off the disk ecCodes gives (0, 0). It computes rotated points in single precision.
    assert np.isnan(error).mean() < (0.3 if name == "space view" else 1e-9)
    assert np.nanmax(error) < (1e-3 if name == "space view" or "rotated" in name else 1e-5)
    np.testing.assert_array_equal(field.values.ravel(), np.arange(field.size))


@pytest.mark.parametrize("name", PROJECTED)
def test_points_are_where_proj_puts_x_and_y(tmp_path, name):
    data = opened(tmp_path / "a.grib", message(PROJECTED[name]))
    parameters = {key: value for key, value in data.crs.attrs.items() if key != "crs_wkt"}
    for crs in (pyproj.CRS(data.crs.attrs["crs_wkt"]), pyproj.CRS.from_cf(parameters)):
        to_earth = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True)
        longitude, latitude = to_earth.transform(*(axis.ravel() for axis in np.meshgrid(data.x, data.y)))
        on_earth = np.isfinite(latitude)
        np.testing.assert_array_equal(np.isfinite(data.latitude).values.ravel(), on_earth)
        ours = [axis[on_earth] for axis in points(data)]
        assert apart(ours, (latitude[on_earth], longitude[on_earth])).max() < 1e-5


@pytest.mark.parametrize(
    ("name", "definition", "corner"),
    [
        ("albers", "+proj=aea +lat_1=29 +lat_2=45 +lat_0=29 +lon_0=-96 +ellps=WGS84", (30, 250)),
        ("polar south", "EPSG:3031", (-60, 215)),
        ("polar south grib1", "+proj=stere +lat_0=-90 +lat_ts=-60 +R=6367470", (-60, 215)),
        ("transverse mercator", "EPSG:27700", None),
    ],
)
def test_grids_that_eccodes_cannot_place(tmp_path, name, definition, corner):
    projection = pyproj.Proj(definition)
    (x, y), cell = (projection(*corner[::-1]), (50e3, 50e3)) if corner else ((0, 0), (20e3, 40e3))
    mesh = np.meshgrid(x + cell[0] * np.arange(40), y + cell[1] * np.arange(30))
    expected = [axis.ravel() for axis in projection(*mesh, inverse=True)[::-1]]
    assert apart(points(opened(tmp_path / "a.grib", message(GRIDS[name]))), expected).max() < 1e-6


def stored(table, mode):
    """Flag table 3.4's sequence for a table whose first point is in its first row and column."""
    lines = (table.T if mode & 0x20 else table).copy()
    if mode & 0x10:
        lines[1::2] = lines[1::2, ::-1].copy()
    return lines.ravel()


def in_mode(keys, places, mode):
    """A message of the row-major numbers of `places`, which run north and east, scanned in another mode."""
    flipped = (slice(None, None, 1 if mode & 0x40 else -1), slice(None, None, -1 if mode & 0x80 else 1))
    numbers = np.arange(places[0].size, dtype=float).reshape(places[0].shape)
    latitudes, longitudes = (axis[flipped] for axis in places)
    keys = keys | first(latitudes[0, 0], longitudes[0, 0] % 360) | {"scanningMode": mode}
    if "Ni" in keys:
        keys |= last(latitudes[-1, -1], longitudes[-1, -1] % 360)
    return message(keys, stored(numbers[flipped], mode))


@pytest.mark.parametrize("name", ["date line", "lambert", "polar", "mercator", "lambert grib1"])
def test_every_scanning_mode_puts_values_on_their_points(tmp_path, name):
    keys = GRIDS[name]
    shape = (21, 41) if name == "date line" else (30, 40)
    places = [axis.reshape(shape) for axis in eccodes_points(message(keys))]
    for mode in MODES[::2] if "grib1" in name else MODES:
        field = opened(tmp_path / f"{mode}.grib", in_mode(keys, places, mode)).t
        numbers = field.values.ravel().astype(int)
        assert field.shape[-2:] == shape
        assert apart(points(field), [axis.ravel()[numbers] for axis in places]).max() < 2e-3, hex(mode)


def test_scanning_modes_share_one_grid(tmp_path):
    places = [axis.reshape(30, 40) for axis in eccodes_points(message(LAMBERT))]
    fields = [in_mode(LAMBERT | {"forecastTime": step}, places, mode) for step, mode in enumerate(MODES)]
    data = opened(tmp_path / "a.grib", *fields)
    assert list(data.data_vars) == ["t"]
    assert data.sizes["step"] == len(MODES)
    assert (data.t == data.t.isel(step=0)).all()


def test_longitudes_are_monotonic_and_exact(tmp_path):
    data = opened(tmp_path / "a.grib", message(box((40, 39), (359, 1), 11, 21)))
    np.testing.assert_array_equal(data.longitude, np.arange(-10, 11) / 10)
    np.testing.assert_array_equal(data.latitude, np.arange(400, 389, -1) / 10)


def test_gaussian_latitudes_are_the_nodes_of_quadrature(tmp_path):
    nodes = gaussian(320)
    keys = (
        template(40, Ni=2, Nj=640, N=320)
        | first(nodes[0], 0)
        | last(nodes[-1], 180)
        | degrees(iDirectionIncrement=180)
    )
    np.testing.assert_allclose(opened(tmp_path / "a.grib", message(keys)).latitude, nodes, atol=1e-8, rtol=0)


def test_even_rows_are_offset_by_half_a_step(tmp_path):
    longitude = opened(tmp_path / "a.grib", message(GRIDS["staggered"])).longitude
    np.testing.assert_array_equal(longitude[:3, :2], [[0, 1], [0.5, 1.5], [0, 1]])


def test_an_angle_of_rotation_is_that_of_proj(tmp_path):
    data = opened(tmp_path / "a.grib", message(GRIDS["rotated"] | {"angleOfRotation": 25.0}))
    crs = pyproj.CRS(data.crs.attrs["crs_wkt"])
    expected = pyproj.Transformer.from_crs(crs, crs.source_crs, always_xy=True).transform(
        *np.meshgrid(data.x, data.y)
    )
    assert apart(points(data), [axis.ravel() for axis in expected[::-1]]).max() < 1e-6


def test_stretched_latitudes_follow_the_formula_of_the_standard(tmp_path):
    stretch = degrees(latitudeOfStretchingPole=90, longitudeOfStretchingPole=0) | {
        "stretchingFactorScaled": 2_400_000
    }
    data = opened(tmp_path / "a.grib", message(template(2) | box((80, -80), (0, 350), 17, 36) | stretch))
    sine, squared = np.sin(np.radians(data.latitude.values)), 2.4**2
    model = np.arcsin(((1 - squared) + (1 + squared) * sine) / ((1 + squared) + (1 - squared) * sine))
    np.testing.assert_allclose(np.degrees(model), np.arange(80, -81, -10), atol=1e-9)


@pytest.mark.parametrize("nested", [False, True])
def test_healpix_centres_are_those_of_healpy(tmp_path, nested):
    healpy = pytest.importorskip("healpy")
    data = opened(tmp_path / "a.grib", message(GRIDS["healpix nested" if nested else "healpix ring"]))
    assert apart(points(data), healpy.pix2ang(8, np.arange(768), nested, lonlat=True)[::-1]).max() < 1e-9


def test_listed_points(tmp_path):
    places = [[-33.5, 51.25, 0.0], [151.0, -0.125, 359.0]]
    field = opened(tmp_path / "a.grib", listed(*places)).t
    np.testing.assert_array_equal(points(field), places)
    np.testing.assert_array_equal(gribzarr.at(field, [51, -33], [0, 151]).squeeze(), [1, 0])


def test_an_arakawa_grid_ends_at_its_stated_corners(corpus):
    path = corpus / "ncep-nam-rap/rap.tsoil.gdt32769.grib2"
    grid = dict(sections(path.read_bytes()))[3]
    angles = np.frombuffer(grid[46:54] + grid[72:80], ">u4")
    corners = np.where(angles >> 31, -1, 1) * (angles & 0x7FFFFFFF) / 1e6
    ours = [axis[[0, -1]] for axis in points(xr.open_dataset(path, engine="gribzarr"))]
    assert apart(ours, (corners[::2], corners[1::2])).max() < 1e-6


def test_a_grid_file_is_named_where_it_holds_the_points(tmp_path):
    keys = {"gridDefinitionTemplateNumber": 101, "numberOfGridUsed": 26, "points": 20}
    field = opened(tmp_path / "a.grib", message(keys)).t
    assert field.dims[-1] == "values"
    assert "latitude" not in field.coords
    assert "number 26" in field.attrs["grid_file"]


def test_a_grid_that_contradicts_its_count_gives_values_without_points(tmp_path):
    path = write(tmp_path / "a.grib", message(box((10, 0), (0, 10), 11, 11), np.arange(110.0)))
    with pytest.warns(UserWarning, match="contradicts"):
        data = opened(path, path.read_bytes())
    assert "latitude" not in data.coords
    np.testing.assert_array_equal(data.t.values.ravel(), np.arange(110))


@pytest.mark.parametrize("name", ["gj-63.grib", "regular_gg_wrong_increment.grib"])
def test_inconsistent_headers_are_named(corpus, name):
    with pytest.warns(gribzarr.GribzarrWarning, match="contradicts its total"):
        data = xr.open_dataset(corpus / "inconsistent-headers" / name, engine="gribzarr")
    assert "latitude" not in data.coords


def test_a_numbered_grid_holds_its_pole_once(corpus):
    data = xr.open_dataset(corpus / "ncep-gfs/ncepPredefinedGds.grib1", engine="gribzarr")
    assert data.sizes["values"] == 1333
    assert [axis[[0, 36, 37, -2, -1]].tolist() for axis in points(data)] == [
        [0, 0, 2.5, 87.5, 90],
        [0, 180, 0, 180, 0],
    ]


# Where ecCodes is wrong.


def test_a_rotated_gaussian_grid_is_rotated(tmp_path):
    """ecCodes leaves these where they would be unrotated, though it rotates reduced ones."""
    keys = GRIDS["gaussian"] | {"gridDefinitionTemplateNumber": 41} | POLE
    rotation = pyproj.Proj("+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +R=1")
    mesh = (np.radians(axis).ravel() for axis in np.meshgrid(np.arange(64) * 5.625, gaussian(16)))
    assert (
        apart(points(opened(tmp_path / "a.grib", message(keys))), rotation(*mesh, inverse=True)[::-1]).max()
        < 1e-6
    )


def test_corners_outrank_a_wrong_increment(tmp_path):
    """ecCodes steps by 2° from 90° to 20°, and then jumps to the stated last row at -90°."""
    keys = box((90, -90), (0, 355), 37, 72) | degrees(iDirectionIncrement=2, jDirectionIncrement=2)
    with pytest.warns(gribzarr.GribzarrWarning, match="increment of 2° contradicts"):
        data = opened(tmp_path / "a.grib", message(keys))
    np.testing.assert_array_equal(data.latitude, np.arange(90, -91, -5))


def test_a_space_view_follows_its_scanning_mode(tmp_path):
    """By flag table 3.4, mode 0xc0 starts in the south-east. ecCodes starts in the north-west."""
    data = opened(tmp_path / "a.grib", message(GRIDS["space view"] | {"scanningMode": 0xC0}))
    assert data.latitude[20, 20] < 0 < data.longitude[20, 20] - 9.5


def test_meteosat_sees_land_where_land_is(corpus):
    """This scene type, in mode 0xc0, tells land from sea. On ecCodes' points they change places."""
    data = xr.open_dataset(corpus / "satellite/Eumetsat.VerticalPerspective.grib2", engine="gribzarr")
    (scene,) = data.data_vars.values()
    desert, water = 16, 17  # in code table 4.218
    assert (gribzarr.crop(scene, 10, 18, 28, 28) == desert).mean() > 0.8
    assert (gribzarr.crop(scene, -28, -28, -10, -18) == water).mean() > 0.5
