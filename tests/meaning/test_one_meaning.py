"""Which field a name stands for: homes, layers, windows, profiles, and what filters say of their terms."""

import numpy as np
import pytest
import xarray as xr
from fixtures import coded, command, lat_lon_keys, layer, level, message, write

import gribzarr

T, U, PRESSURE, CLOUD, RAIN, RATE = (0, 0, 0), (0, 2, 2), (0, 3, 0), (0, 6, 1), (0, 1, 8), (0, 1, 7)
MEMBER = {"productDefinitionTemplateNumber": 1, "perturbationNumber": 1}
MEAN = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 0, "stepRange": "0-3"}


def ncep(code, value=0, **keys):
    return coded(7, *code, value, **keys)


def rain(start, end, **keys):
    """1 mm an hour, between two steps in hours."""
    minutes = {"indicatorOfUnitForForecastTime": 0, "forecastTime": round(60 * start)}
    minutes |= {"indicatorOfUnitForTimeRange": 0, "lengthOfTimeRange": round(60 * (end - start))}
    last = {"yearOfEndOfOverallTimeInterval": 2026, "monthOfEndOfOverallTimeInterval": 1}
    last |= {
        "dayOfEndOfOverallTimeInterval": 1 + int(end // 24),
        "hourOfEndOfOverallTimeInterval": int(end % 24),
    }
    last |= {"minuteOfEndOfOverallTimeInterval": round(60 * end) % 60}
    statistic = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 1}
    return ncep(RAIN, end - start, **level(1), **statistic, **minutes, **last, **keys)


@pytest.fixture
def opened(tmp_path):
    def opened(*fields, **options):
        path = write(tmp_path / f"{len(list(tmp_path.iterdir()))}.grib", *fields)
        return xr.open_dataset(path, engine="gribzarr", **options)

    return opened


def firsts(variable):
    return variable.values[..., 0, 0].ravel().round(2).tolist()


def by_step(variable):
    steps = variable.step.values / np.timedelta64(1, "h")
    return {step: value for step, value in zip(steps, firsts(variable), strict=True) if not np.isnan(value)}


@pytest.mark.parametrize(
    ("code", "keys", "name", "long_name"),
    [
        (T, level(100, 50000), "t", "Temperature, on pressure levels"),
        (T, level(1), "t_surface", "Temperature, at the surface"),
        (T, level(103, 2), "t2m", "2 metre temperature"),
        (T, level(103, 80), "t_heightAboveGround", "Temperature, on height above ground levels"),
        (T, level(105, 3), "t", "Temperature, on hybrid levels"),
        (T, MEMBER | level(100, 50000), "t", "Temperature, on pressure levels"),
        (PRESSURE, level(3), "pres_cloudTop", "Pressure, at cloud top"),
        (PRESSURE, level(6), "pres_maxWind", "Pressure, at the level of maximum wind"),
        (CLOUD, level(10), "tcc", "Total Cloud Cover, in the entire atmosphere"),
        (CLOUD, level(200), "tcc", "Total Cloud Cover, in the entire atmosphere"),
        (CLOUD, level(100, 50000), "tcc_isobaricInhPa", "Total Cloud Cover, on pressure levels"),
        (CLOUD, level(244), "tcc_convectiveCloudLayer", "Total Cloud Cover, in the convective cloud layer"),
        (RATE, level(1), "prate", "Precipitation rate"),
        (RATE, level(1) | MEAN, "prate_avg", "Precipitation rate, mean over time"),
        (
            RAIN,
            level(1) | MEAN | {"typeOfStatisticalProcessing": 1},
            "tp",
            "Total Precipitation, accumulated",
        ),
        ((0, 3, 1), level(101), "prmsl", "Pressure reduced to MSL"),
        ((0, 6, 3), level(214), "lcc", "Low cloud cover"),
        ((0, 7, 8), layer(103, 3000, 0), "hlcy", "Storm relative helicity, in height above ground layers"),
    ],
)
def test_a_field_alone(opened, code, keys, name, long_name):
    (variable,) = opened(ncep(code, **keys)).values()
    assert (variable.name, variable.long_name.lower()) == (name, long_name.lower())


def test_model_levels_and_members_give_way_even_to_fields_that_a_filter_leaves_out(opened):
    fields = [ncep(T, **level(105, 1)), ncep(T), ncep(T, **MEMBER)]
    assert set(opened(*fields)) == {"t", "t_hybrid", "t_ens"}
    assert set(opened(*fields, levels="hybrid")) == {"t_hybrid"}
    assert set(opened(*fields, members=1)) == {"t_ens"}


def test_the_larger_grid_has_the_plain_names(opened):
    fields = [message(1), message(np.ones((6, 9)))]
    for ds in (opened(*fields), opened(*fields[::-1])):
        assert (ds.t.shape[-2:], ds.t_grid2.dims[-1]) == ((6, 9), "longitude_2")
    assert list(opened(*fields, variables="t_grid2")) == ["t_grid2"]
    assert opened(fields[0], message(2, level=850, **lat_lon_keys(5, 8, west=50)), levels=850).t_grid2.size


@pytest.mark.parametrize(
    ("kind", "scale", "sides", "labels"),
    [
        (108, 0, [(3000, 0), (6000, 3000), (9000, 0), (18000, 0)], [3000, 6000.03, 9000, 18000]),
        (103, 0, [(1000, 0), (0, 3000), (3000, 1000)], [1000, 3000, 3000.01]),
        (106, 2, [(0, 10), (0, 200), (10, 40), (100, 200)], [0.0001, 0.002, 0.1004, 1.002]),
        (105, 0, [(1, 2), (1, 60), (2, 3)], [1, 1.0006, 2]),
    ],
)
def test_a_layers_label_is_its_top_with_its_bottom_in_the_decimals(opened, kind, scale, sides, labels):
    fields = [ncep(T, at, **layer(kind, *pair, scale=scale)) for at, pair in enumerate(sides)]
    (variable,) = opened(*fields[::-1]).values()
    assert variable[variable.dims[2]].values.tolist() == labels
    assert firsts(variable) == list(range(len(sides)))


HOURLY = [(start, end) for end in (1, 2, 3) for start in {0, end - 1}]
QUARTERS = [(at / 4, at / 4 + 0.25) for at in range(4)]


@pytest.mark.parametrize(
    ("windows", "expected"),
    [
        ([(0, 3), (0, 6)], {"tp": {3: 3, 6: 6}}),
        ([*HOURLY, (0, 4)], {"tp": {1: 1, 2: 1, 3: 1}, "tp_total": {1: 1, 2: 2, 3: 3, 4: 4}}),
        ([(0, 1), (0, 2), (0, 3), (2, 3)], {"tp": {1: 1, 3: 1}, "tp_total": {1: 1, 2: 2, 3: 3}}),
        ([(0, 3), (0, 6), (0, 9), (6, 9)], {"tp": {3: 3, 6: 6, 9: 3}, "tp_total": {3: 3, 6: 6, 9: 9}}),
        ([(11, 12), (6, 12), (12, 18)], {"tp": {12: 1}, "tp_6h": {12: 6, 18: 6}}),
        ([(0, 1), *QUARTERS], {"tp": {1: 1}, "tp_15min": {end: 0.25 for _, end in QUARTERS}}),
        ([(0, 0.5), (0, 1), (0, 1.5)], {"tp": {0.5: 0.5, 1: 1, 1.5: 1.5}}),
    ],
)
def test_windows(opened, windows, expected):
    ds = opened(*(rain(*window) for window in windows))
    assert {name: by_step(variable) for name, variable in ds.items()} == expected
    for name in expected.keys() - {"tp"}:
        chosen = opened(*(rain(*window) for window in windows), variables=name)
        assert {name: by_step(variable) for name, variable in chosen.items()} == {name: expected[name]}


def test_running_totals_keep_the_name_that_an_index_gave_them(tmp_path):
    gribzarr.index(write(tmp_path / "a", rain(0, 1), rain(0, 2)), tmp_path / "index")
    index = gribzarr.index(write(tmp_path / "b", rain(1, 2), rain(2, 3), rain(0, 3)), tmp_path / "index")
    ds = xr.open_dataset(index, engine="gribzarr")
    assert (by_step(ds.tp), by_step(ds.tp_1h)) == ({1: 1, 2: 2, 3: 3}, {1: 1, 2: 1, 3: 1})


def test_a_profile_has_the_levels_that_have_names_of_their_own(opened):
    fields = [ncep(U, height, **level(103, height)) for height in (10, 80, 100)]
    ds = opened(*fields)
    assert firsts(ds.u_heightAboveGround) == ds.heightAboveGround.values.tolist() == [10, 80, 100]
    assert firsts(ds.u100) == [100]
    assert list(opened(*fields, variables="u_heightAboveGround")) == ["u_heightAboveGround"]
    assert firsts(opened(*fields, variables="u_heightAboveGround", levels=100).u_heightAboveGround) == [100]
    assert list(opened(*fields, variables="u", levels="10m")) == ["u10"]


@pytest.mark.parametrize("edition", [1, 2])
def test_a_named_level_is_found_by_its_parameter(opened, edition):
    fields = [message(edition=edition, typeOfLevel="surface", level=0, paramId=it) for it in (167, 168)]
    assert list(opened(*fields, message(), variables="t", levels="2m")) == ["t2m"]


@pytest.mark.parametrize(
    ("name", "terms", "nearest"),
    [
        ("variables", ["t", "tpp"], "tp"),
        ("variables", ["tp", "t_surfce"], "t_surface"),
        ("levels", ["500", "925"], "850 mb"),
        ("levels", ["500", "tropopause"], ".*"),
        ("steps", ["0", "4"], "3h"),
        ("members", ["1", "7"], "1"),
        ("times", ["2026-01-01", "2026-02"], "2026-01-01T00:00:00"),
    ],
)
def test_a_term_that_matches_nothing(tmp_path, name, terms, nearest):
    fields = [ncep(T), ncep(T, level=850), ncep(T, **level(1)), ncep(U, **MEMBER), rain(0, 3)]
    path = write(tmp_path / "a.grib", *fields)
    stored = gribzarr.index(path, tmp_path / "index")
    sentence = f'no field matches "{terms[1]}" in {name}; the nearest is "{nearest}"'
    for job in (
        lambda: gribzarr.open_store(path, **{name: terms}),
        lambda: gribzarr.open_store(tmp_path / "index", **{name: terms}),
        lambda: gribzarr.index(path, tmp_path / "part", **{name: terms}),
        lambda: stored.fields(**{name: terms}),
    ):
        with pytest.warns(gribzarr.GribzarrWarning, match=sentence):
            job()
    for source in (path, tmp_path / "index"):
        with pytest.raises(gribzarr.GribzarrError, match=sentence.split(";")[0]):
            gribzarr.open_store(source, **{name: terms[1]})


def test_the_command_warns_of_a_term_and_says_levels_and_statistics(tmp_path):
    path = write(tmp_path / "a.grib", ncep(RATE, **level(1), **MEAN), ncep(T, **layer(108, 18000, 0)))
    done = command("info", path, "--variables", "prate,t,prat")
    assert 'no field matches "prat"' in done.stderr
    assert "mean over time" in done.stdout
    assert "18000 (18000-0)" in done.stdout
