"""`at`, `crop` and `regrid` on every placed grid, against SciPy, healpy and functions of place."""

import pickle

import numpy as np
import pandas as pd
import pyproj
import pytest
import xarray as xr
from fixtures import write
from grids import GRIDS, LAMBERT, PROJECTED, apart, gaussian, message, opened, points, vectors
from scipy.interpolate import RegularGridInterpolator
from scipy.spatial import KDTree

import gribzarr
from gribzarr import _engine

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(6)
ANYWHERE = np.degrees(np.arcsin(RANDOM.uniform(-1, 1, 3000))), RANDOM.uniform(-360, 360, 3000)
GLOBAL = [
    "global",
    "global grib1",
    "gaussian",
    "reduced",
    "reduced grib1",
    "octahedral",
    "reduced rotated",
    "healpix ring",
    "healpix nested",
]
STATIONS = [35.0, 40.2, 0.0, 33.3], [-110.0, 258.4, 0.0, -101.0]


def smooth(latitude, longitude):
    return vectors(latitude, longitude) @ [0.5, -0.3, 0.8]


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    """Opens one field, whose values count its points, on a named grid."""
    folder = tmp_path_factory.mktemp("grids")
    paths = {name: write(folder / f"{name}.grib", message(keys)) for name, keys in GRIDS.items()}
    return lambda name: xr.open_dataset(paths[name], engine="gribzarr").t.squeeze(drop=False)


@pytest.fixture(scope="module")
def series(tmp_path_factory):
    """Six steps of random values on the Lambert grid."""
    values = np.random.default_rng(0).normal(280, 5, (6, 1200))
    fields = (message(LAMBERT | {"forecastTime": step}, field) for step, field in enumerate(values))
    return write(tmp_path_factory.mktemp("series") / "a.grib", *fields)


@pytest.fixture
def reads(monkeypatch):
    """The number of values in each of the engine's reads of `t`."""
    sizes, read = [], _engine.GribzarrArray.__getitem__

    def counted(self, key):
        values = read(self, key)
        sizes.extend([values.size] * (self.name == "t"))
        return values

    monkeypatch.setattr(_engine.GribzarrArray, "__getitem__", counted)
    return sizes


def of_place(field, function=smooth):
    return field.copy(data=function(*points(field)).reshape(field.shape))


def inside(field, count=300):
    """Random places between the points of the middle of a grid."""
    places = vectors(*points(field))
    places = places[np.isfinite(places[:, 0])]
    middle = places[KDTree(places).query(places.mean(axis=0), len(places) // 8)[1]]
    x, y, z = middle[np.random.default_rng(1).integers(len(middle), size=(2, count))].sum(axis=0).T
    return np.degrees(np.arctan2(z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@pytest.mark.parametrize("name", GRIDS)
def test_a_grid_onto_itself_is_unchanged(grid, name, method):
    field = grid(name)
    expected = field.where(np.isfinite(field.latitude))
    np.testing.assert_array_equal(gribzarr.regrid(field, field, method), expected)
    latitude, longitude = points(field)
    np.testing.assert_array_equal(gribzarr.at(field, latitude, longitude - 360, method), np.ravel(expected))


@pytest.mark.parametrize("name", GRIDS)
def test_bilinear_follows_a_smooth_function(grid, name):
    field = grid(name)
    places = ANYWHERE if name in GLOBAL else inside(field)
    error = np.abs(gribzarr.at(of_place(field), *places, "bilinear") - smooth(*places)).values
    assert np.isfinite(error).mean() >= (0.98 if name == "reduced lat-lon" else 1)
    assert np.nanquantile(error, 0.95) < (0.007 if field.ndim == 1 or name in GLOBAL else 0.001)
    assert np.nanmax(error) < 0.06


@pytest.mark.parametrize("name", sorted(GRIDS.keys() - {"space view", "reduced rotated", "polar"}))
def test_regridded_latitudes_are_those_of_the_target(grid, name):
    field = grid(name)
    latitude, longitude = (np.sort(axis) for axis in inside(field, 40))
    latitude = latitude.clip(-75, 75)
    result = gribzarr.regrid(of_place(field, lambda latitude, _: latitude), (latitude, longitude))
    assert result.dims == ("latitude", "longitude")
    assert np.isfinite(result).mean() > 0.2
    # These projected cells are 50 km or more wide, and the error goes with the square of that.
    assert abs(result - result.latitude).max() < (0.005 if name in PROJECTED else 1e-5)


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize("name", PROJECTED)
def test_projected_grids_agree_with_scipy_and_proj(grid, name, method):
    field = grid(name).astype(float)
    field.values = np.random.default_rng(2).normal(size=field.shape)
    crs, (latitude, longitude) = pyproj.CRS(field.crs.attrs["crs_wkt"]), inside(field)
    latitude += 0.0123
    x, y = pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True).transform(
        longitude + 0.0123, latitude
    )
    expected = RegularGridInterpolator((field.y, field.x), field.values, method)((y, x))
    np.testing.assert_allclose(gribzarr.at(field, latitude, longitude + 0.0123, method), expected, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["reduced", "octahedral", "reduced rotated", "healpix ring", "healpix nested"]
)
def test_nearest_is_nearest_on_the_sphere(grid, name):
    field = grid(name)
    expected = KDTree(vectors(*points(field))).query(vectors(*ANYWHERE))[1]
    np.testing.assert_array_equal(gribzarr.at(field, *ANYWHERE), expected)


def test_healpix_agrees_with_healpy(grid):
    healpy = pytest.importorskip("healpy")
    field, (latitude, longitude) = grid("healpix nested"), ANYWHERE
    expected = healpy.get_interp_val(field.values, longitude, latitude.clip(-84, 84), nest=True, lonlat=True)
    np.testing.assert_allclose(
        gribzarr.at(field, latitude.clip(-84, 84), longitude, "bilinear"), expected, atol=1e-3
    )


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@pytest.mark.parametrize("name", sorted(GRIDS.keys() - {*GLOBAL, "space view"}))
def test_places_off_the_grid_are_nan(grid, name, method):
    field = grid(name)
    distance = np.degrees(KDTree(vectors(*points(field))).query(vectors(*ANYWHERE))[0])
    far = distance > (7 if "reduced" in name else 1.2)
    assert far.any()
    assert np.isnan(gribzarr.at(field, *ANYWHERE, method)[far]).all()


def test_edges(grid):
    field = grid("date line")
    longitudes = [159.4, 159.6, 160, -160, -159.6, -159.4, np.nan]
    np.testing.assert_array_equal(gribzarr.at(field, -20, longitudes), [np.nan, 0, 0, 40, 40, np.nan, np.nan])
    np.testing.assert_array_equal(
        np.isfinite(gribzarr.at(field, -20, longitudes, "bilinear")), [0, 0, 1, 1, 0, 0, 0]
    )
    assert gribzarr.at(grid("global"), 90, -1.5, "bilinear") == 119 / 2
    assert np.isnan(gribzarr.at(grid("space view"), 0, 180))


def test_missing_corners_are_weighed_out():
    field = xr.DataArray([[1, 2], [np.nan, 6]], {"latitude": [0, 1], "longitude": [0, 1]})
    result = gribzarr.at(field, [0.5, 1, 1, 0.25], [0.5, 0, 0.1, 0], "bilinear")
    np.testing.assert_allclose(result, [3, np.nan, 6, 1])


@pytest.mark.parametrize("method", ["nearest", "bilinear"])
@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("lambert", lambda field: field[3:-2, 4:]),
        ("lambert", lambda field: field[::-1, ::-1].T),
        ("lambert", lambda field: field.drop_vars(["x", "y"])[3:]),
        ("lambert", lambda field: field.assign_coords(x=(field.x / 1000).assign_attrs(units="km"))),
        ("lambert", lambda field: field.assign_coords(x=field.x.values / 1000, y=field.y.values / 1000)),
        ("lambert", lambda field: field.assign_coords(x=field.x - field.x[0].item()).chunk()),
        ("lambert", lambda field: field.assign_coords(y=field.y.values[::-1])),
        ("lambert", lambda field: field[:, 2:].assign_coords(x=field.x.values[:-2])),
        ("rotated", lambda field: field.assign_coords(x=np.arange(field.x.size))),
        ("lambert", lambda field: field.rename(y="south_north", x="west_east")),
        ("staggered", lambda field: field[3:]),
        ("greenwich", lambda field: field.assign_coords(longitude=field.longitude % 360).sortby("longitude")),
        (
            "global",
            lambda field: field.roll(longitude=17, roll_coords=True).rename(latitude="lat", longitude="lon"),
        ),
        ("reduced rotated", lambda field: field.sortby("longitude")),
        ("reduced area", lambda field: field[7:]),
        ("healpix nested", lambda field: field[::-1]),
    ],
)
def test_rearranged_and_saved_data_gives_the_same_values(grid, tmp_path, name, change, method):
    field = grid(name)
    places = [axis * 0.9997 for axis in inside(field)]
    expected = gribzarr.at(field, *places, method)
    assert np.isfinite(expected).all()
    np.testing.assert_allclose(gribzarr.at(change(field), *places, method), expected, rtol=1e-6)
    change(field).to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as saved:
        np.testing.assert_allclose(gribzarr.at(saved, *places, method).t, expected, rtol=1e-6)


def test_relabelled_axes_are_cropped_and_regridded_by_their_points(grid):
    field = grid("lambert")
    relabelled = field.assign_coords(x=np.arange(field.x.size), y=[f"row {n}" for n in range(field.y.size)])
    box = (-110, 33, -105, 38)
    np.testing.assert_array_equal(gribzarr.crop(relabelled, *box), gribzarr.crop(field, *box))
    np.testing.assert_array_equal(gribzarr.regrid(relabelled, field), field)
    np.testing.assert_array_equal(gribzarr.regrid(field, relabelled), field)


@pytest.mark.parametrize("name", [*PROJECTED, "space view", "rotated", "staggered"])
def test_slices_are_still_placed_by_their_axes(grid, name):
    from gribzarr._geo import _grids

    field = grid(name)
    for part in (field, field[1:, ::-2].T, field[3], field[:0]):
        assert [list(it.coordinates)[:2] for it in _grids(part.to_dataset())] == [["y", "x"]]


def test_a_chunked_slice_is_placed_without_computing(grid):
    dask = pytest.importorskip("dask")
    part = grid("lambert").chunk()[:2:-1, 3:]
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("it computed")):
        gribzarr.at(part, *STATIONS)


def test_what_was_sliced_away_is_off_the_grid(grid):
    for part in (grid("global")[:20], grid("reduced")[:1000]):
        assert np.isfinite(gribzarr.at(part, [70, -40], [10, 10])).values.tolist() == [True, False]
    row = grid("global").sel(latitude=60)
    np.testing.assert_array_equal(gribzarr.at(row, [61, 65], [3, 3]), [row[1], np.nan])
    assert gribzarr.crop(row, 0, 50, 9, 70).longitude.values.tolist() == [0, 3, 6, 9]


@pytest.mark.parametrize("axis", ["latitude", "longitude"])
def test_a_hole_in_an_axis_is_off_the_grid(axis):
    marks = np.r_[0:10:2, 30:40:2, 70]
    field = xr.DataArray(np.c_[marks, marks], {axis: marks, "other": [0, 1]})
    field = field.rename(other="longitude" if axis == "latitude" else "latitude")
    places = {"latitude": 0, "longitude": 0} | {axis: [7.5, 8, 8.9, 9.1, 20, 29.1, 30, 50, 70, 70.9, 71.1]}
    nan = np.nan
    np.testing.assert_array_equal(gribzarr.at(field, **places), [8, 8, 8, nan, nan, 30, 30, nan, 70, 70, nan])
    np.testing.assert_array_equal(
        gribzarr.at(field, **places, method="bilinear"), [7.5, 8, nan, nan, nan, nan, 30, nan, 70, nan, nan]
    )


@pytest.mark.parametrize(
    "latitude",
    [
        np.linspace(-60, 60, 90).round(),
        gaussian(48)[::7],
        np.geomspace(0.01, 80, 12),
        np.r_[-60:0:10, 0:5:0.25, 5:60:10],
        np.sort(ANYWHERE[0][:40]),
        np.array([0, 1, 20]),
    ],
    ids=["strided", "gaussian", "stretched", "nested", "random", "short"],
)
def test_uneven_axes_have_no_holes(latitude):
    field = xr.DataArray(np.c_[latitude, latitude], {"latitude": latitude, "longitude": [0, 1]})
    middles = (latitude[1:] + latitude[:-1]) / 2
    np.testing.assert_allclose(gribzarr.at(field, middles, 0.5, "bilinear"), middles, atol=1e-5)


def test_points_with_no_rows(grid):
    latitude, longitude = points(grid("rotated"))
    coordinates = {"latitude": ("cell", latitude), "longitude": ("cell", longitude)}
    field = xr.DataArray(smooth(latitude, longitude), coordinates, "cell")
    places = [axis + 0.0123 for axis in inside(field)]
    np.testing.assert_allclose(gribzarr.at(field, *places, "bilinear"), smooth(*places), atol=2e-4)
    nearest = KDTree(vectors(latitude, longitude)).query(vectors(*places))[1]
    np.testing.assert_array_equal(gribzarr.at(field, *places), field[nearest])
    assert np.isnan(gribzarr.at(field, [0, -50, 37], [0, 190, 10])).all()


def test_many_scattered_points_serve_only_places_among_them():
    random = np.random.default_rng(3)
    latitude, longitude = random.uniform(45, 55, 40_000), random.uniform(0, 15, 40_000)
    coordinates = {"latitude": ("cell", latitude), "longitude": ("cell", longitude)}
    field = xr.DataArray(np.arange(latitude.size), coordinates, "cell")
    among = random.uniform(46, 54, 3000), random.uniform(1, 14, 3000)
    far = random.uniform(-80, 30, 3000), random.uniform(0, 360, 3000)
    nearest = KDTree(vectors(latitude, longitude)).query(vectors(*among))[1]
    np.testing.assert_array_equal(gribzarr.at(field, *among), nearest)
    assert np.isnan(gribzarr.at(field, *far)).all()


def test_stations_keep_their_shape_and_labels(grid):
    field = grid("global")
    assert gribzarr.at(field, 0, 0).dims == ()
    assert gribzarr.at(field, [], []).sizes == {"station": 0}
    assert gribzarr.at(field, np.zeros((2, 3)), np.zeros((2, 3))).shape == (2, 3)
    transposed = np.array([[90.0, 87], [84, 81]]).T
    np.testing.assert_array_equal(gribzarr.at(field, transposed, np.zeros((2, 2))), (90 - transposed) * 40)
    table = pd.DataFrame({"lat": [90, 87], "lon": [3, 6]}, pd.Index(["A", "B"], name="icao"))
    for stations in (table, table.to_xarray()):
        result = gribzarr.at(field, stations.lat, stations.lon)
        assert result.sel(icao="B") == 122
        assert result.latitude.values.tolist() == [90, 87]
        assert (result.name, result.attrs["units"]) == ("t", "K")


def test_a_list_runs_along_labelled_stations(grid):
    field = grid("global")
    latitude = pd.Series([90, 87], pd.Index(["A", "B"], name="icao"))
    for labelled in (latitude, latitude.to_xarray()):
        for longitude in ([3, 6], pd.Series([3, 6], ["A", "B"])):
            assert gribzarr.at(field, labelled, longitude).to_series().to_dict() == {"A": 1, "B": 122}
    assert gribzarr.at(field, [90, 87], latitude).dims == gribzarr.at(field, latitude, 3).dims == ("icao",)


def test_masked_stations_are_nan(grid):
    latitude, longitude = np.ma.array([90, 87, -999], mask=[0, 0, 1]), np.ma.array([3, 6, 9], mask=[0, 1, 0])
    np.testing.assert_array_equal(gribzarr.at(grid("global"), latitude, longitude), [1, np.nan, np.nan])


def test_targets_may_have_short_names_and_data_variables(grid):
    field = of_place(grid("global"), lambda latitude, _: latitude)
    result = gribzarr.regrid(field, {"lon": [250, 251], "lat": [50.5]})
    assert result.dims == ("lat", "lon")
    np.testing.assert_allclose(result, [[50.5, 50.5]])
    target = xr.Dataset({"lat": (("y", "x"), [[50.5, 20]]), "lon": (("y", "x"), [[250, 251]])})
    np.testing.assert_allclose(gribzarr.regrid(field, target), target.lat)
    with pytest.raises(gribzarr.UsageError, match="the target has no grid"):
        gribzarr.regrid(field, target.drop_vars("lon"))


def test_several_grids_in_one_dataset(tmp_path, grid):
    names = {"t": "lambert", "q": "global", "z": "reduced"}
    fields = (
        message(GRIDS[name] | {"shortName": variable, "dataDate": 20260101, "level": 500})
        for variable, name in names.items()
    )
    data = opened(tmp_path / "a.grib", *fields).assign(note=1)
    stations, boxed, moved = (
        gribzarr.at(data, *STATIONS),
        gribzarr.crop(data, -110, 32, -100, 40),
        gribzarr.regrid(data, data.t),
    )
    for variable, name in names.items():
        np.testing.assert_array_equal(stations[variable].squeeze(), gribzarr.at(grid(name), *STATIONS))
        np.testing.assert_array_equal(stations[variable], gribzarr.at(data[variable], *STATIONS))
        np.testing.assert_array_equal(
            boxed[variable].squeeze(), gribzarr.crop(grid(name), -110, 32, -100, 40)
        )
        np.testing.assert_array_equal(moved[variable].squeeze(), gribzarr.regrid(grid(name), grid("lambert")))
        assert (
            moved[moved[variable].attrs["grid_mapping"]].attrs["grid_mapping_name"]
            == "lambert_conformal_conic"
        )
    assert stations.note == boxed.note == moved.note == 1
    for result in (stations, boxed, moved):
        result.to_netcdf(tmp_path / "a.nc")


@pytest.mark.parametrize("chunks", [None, {}, {"step": 2, "x": 16}])
@pytest.mark.parametrize("route", ["engine", "zarr"])
def test_every_way_of_opening_is_lazy_and_agrees(series, reads, route, chunks):
    source = (series, "gribzarr") if route == "engine" else (f"gribzarr://{series}", "zarr")
    data = xr.open_dataset(source[0], engine=source[1], chunks=chunks and {})
    data = data.chunk(chunks) if chunks else data
    target = (np.arange(29, 45, 0.3), np.arange(-118, -95, 0.3))
    jobs = (
        lambda data: gribzarr.at(data, *STATIONS, "bilinear"),
        lambda data: gribzarr.at(data.isel(step=[4, 1], time=0, x=slice(2, None)), *STATIONS),
        lambda data: gribzarr.at(data, *STATIONS, "bilinear").isel(step=3, station=[3, 0]),
        lambda data: gribzarr.at(data, 0, 0),
        lambda data: gribzarr.regrid(data, target),
        lambda data: gribzarr.regrid(data, target).isel(latitude=20, step=slice(None, None, -2)),
        lambda data: gribzarr.at(gribzarr.regrid(data, target), *STATIONS),
    )
    results = [job(data) for job in jobs]
    assert not reads
    assert all((result.t.chunks is None) == (chunks is None) for result in results)
    loaded = data.compute()
    for job, result in zip(jobs, results, strict=True):
        xr.testing.assert_identical(pickle.loads(pickle.dumps(result)).compute(), job(loaded))


@pytest.mark.parametrize("chunks", [None, {}])
def test_stations_cost_one_read_of_their_own_points(series, reads, chunks):
    data = xr.open_dataset(series, engine="gribzarr", chunks=chunks)
    gribzarr.at(data, *STATIONS).load()
    assert reads == [6 * 3]


def test_fields_are_read_in_batches(series, reads, monkeypatch):
    data = xr.open_dataset(series, engine="gribzarr")
    monkeypatch.setattr("gribzarr._geo_arrays.BATCH", 4 * 1200)
    result = gribzarr.regrid(data, data).t.values
    assert reads == [4 * 1200, 2 * 1200]
    np.testing.assert_array_equal(result, data.t)


def test_a_pair_of_grids_is_planned_once(series):
    from gribzarr._geo_arrays import sampler_for

    before = sampler_for.cache_info().misses
    for step in range(3):
        gribzarr.regrid(xr.open_dataset(series, engine="gribzarr").isel(step=step), ([33.5], [250.5]))
    assert sampler_for.cache_info().misses == before + 1


@pytest.mark.parametrize("name", GRIDS)
def test_crop_keeps_just_what_covers_the_box(grid, name):
    field = grid(name)
    latitude, longitude = (axis.reshape(field.shape) for axis in points(field))
    for north, west in zip(*inside(field, 10), strict=True):
        north, west = min(north + 6.123, 90), (west + 171.877) % 360 - 180
        held = (latitude <= north) & (latitude >= north - 13) & ((longitude - west) % 360 <= 17)
        if not held.any():
            continue
        result = gribzarr.crop(field, west, max(north - 13, -90), (west + 17) % 360, north)
        if "x" in field.dims:
            rows, columns = np.nonzero(held)
            expected = field[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            xr.testing.assert_equal(result.drop_vars("longitude"), expected.drop_vars("longitude"))
            assert np.nanmax(apart(points(result), points(expected))) < 1e-9
        else:
            assert sorted(np.ravel(result)) == sorted(field.values[held])
            assert (
                apart(
                    points(result),
                    [axis.ravel()[np.ravel(result).astype(int)] for axis in (latitude, longitude)],
                ).max()
                < 1e-9
            )


@pytest.mark.parametrize(
    ("name", "west", "east", "expected"),
    [
        ("global", -6, 3, [-6, -3, 0, 3]),
        ("global", 354, 3, [-6, -3, 0, 3]),
        ("global", -96, -90, [-96, -93, -90]),
        ("global", 264, -90, [-96, -93, -90]),
        ("global", 357, 363, [357, 360, 363]),
        ("global grib1", 264, 270, [264, 267, 270]),
        ("global grib1", 0, 360, list(range(0, 360, 3))),
        ("date line", -170, -168, [-170, -169, -168]),
        ("global", -180, 180, list(range(-180, 180, 3))),
        ("global grib1", 177, -177, [177, 180, 183]),
        ("date line", 179, -179, [179, 180, 181]),
    ],
)
def test_cropped_longitudes_are_monotonic_and_as_the_box_has_them(grid, name, west, east, expected):
    assert gribzarr.crop(grid(name), west, 0, east, 9).longitude.values.tolist() == expected
    assert gribzarr.crop(grid(name)[:, ::-1], west, 0, east, 9).longitude.values.tolist() == expected[::-1]


@pytest.mark.parametrize("name", ["lambert", "reduced", "healpix ring"])
@pytest.mark.parametrize("chunked", [False, True])
@pytest.mark.parametrize("west", [-112, 248])
def test_computed_longitudes_are_as_the_box_has_them(grid, name, chunked, west):
    result = gribzarr.crop(grid(name).chunk() if chunked else grid(name), west, 30, west + 14, 42)
    assert (result.longitude.chunks is not None) == chunked
    assert abs(result.longitude - west - 7).max() < 10
    assert result.longitude.attrs["units"] == "degrees_east"
    np.testing.assert_array_equal(gribzarr.at(result, 36, -105), gribzarr.at(grid(name), 36, -105))


@pytest.mark.parametrize("name", ["lambert", "global", "reduced"])
def test_no_result_keeps_the_extent_of_the_whole_grid(grid, name):
    data = grid(name).to_dataset()
    part = gribzarr.crop(data, -112, 30, -98, 42)
    for result in (part, part.t, gribzarr.at(data, *STATIONS), gribzarr.regrid(data, part)):
        for variable in (result.get("t") if isinstance(result, xr.Dataset) else result, result.crs):
            assert not {"GRIB_Nx", "GRIB_Ny", "GRIB_numberOfPoints"} & variable.attrs.keys()
    assert data.t.attrs["GRIB_numberOfPoints"] == data.crs.attrs["GRIB_numberOfPoints"] == data.t.size


def test_crop_is_lazy(series, reads):
    result = gribzarr.crop(xr.open_dataset(series, engine="gribzarr"), -110, 33, -108, 35).t
    assert not reads
    assert [result.values.size] == reads


def test_mistakes_are_named(grid, tmp_path):
    field = grid("lambert")
    unplaced = opened(tmp_path / "a.grib", message({"gridDefinitionTemplateNumber": 101, "points": 20}))
    for call, text in [
        (lambda: gribzarr.at(field, -110, 35), "order of latitudes and longitudes"),
        (lambda: gribzarr.at(field, [1, 2], [1, 2, 3]), "same lengths"),
        (lambda: gribzarr.at(field, 1, 2, "cubic"), '"nearest" or "bilinear"'),
        (lambda: gribzarr.at(unplaced, 1, 2), "t has no latitudes and longitudes"),
        (lambda: gribzarr.at(xr.DataArray([1.0]), 1, 2), "no grid"),
        (lambda: gribzarr.crop(field, 0, 40, 10, 30), "south not above north"),
        (lambda: gribzarr.crop(field, 0, 30, 10, 40), "no point is in the box"),
        (lambda: gribzarr.regrid(field, {"latitude": [1]}), "the target must be"),
        (lambda: gribzarr.regrid(field, (np.zeros(10**5), np.zeros(10**5))), "the limit is"),
    ]:
        with pytest.raises(ValueError, match=text):
            call()
