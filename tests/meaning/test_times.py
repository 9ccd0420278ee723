"""Windows, means over many runs, and the run behind each valid time.

Times are written into the messages octet by octet, and the expected ones follow from the tables of WMO, NCEP
and ECMWF, since ecCodes reads several of them wrongly.
"""

import datetime as dt
import json

import numpy as np
import pytest
import xarray as xr
from fixtures import assemble, command, message, sections, write
from numpy.testing import assert_array_equal

import gribzarr

HOUR = np.timedelta64(1, "h")
JANUARY = dt.datetime(2026, 1, 1)
NCEP, NDFD, JMA, DWD, ROME, ECMWF = 7, 8, 34, 78, 80, 98
SUM = 1
ERA5 = {"marsClass": "ea"}
RAIN = {"discipline": 0, "parameterCategory": 1, "parameterNumber": 8}


def at(hours):
    return JANUARY + dt.timedelta(hours=hours)


def dated(run):
    return {"dataDate": int(f"{run:%Y%m%d}"), "dataTime": int(f"{run:%H%M}")}


def grib1(centre, table, number, indicator, p1=0, p2=0, count=0, *, run=JANUARY, unit=1, value=0, **mars):
    encoded = bytearray(message(value, edition=1, typeOfLevel="surface", level=0, **dated(run), **mars))
    section = memoryview(encoded)[7:]  # So that indices are the numbers of its octets.
    section[4], section[5], section[9] = table, centre, number
    section[18:24] = bytes([unit, p1, p2, indicator]) + count.to_bytes(2)
    return bytes(encoded)


def time_range(statistic, length, increment=0, kind=2):
    return bytes([statistic, kind, 1]) + length.to_bytes(4) + b"\1" + increment.to_bytes(4)


def grib2(
    start=0, *ranges, end=None, value=0, run=JANUARY, centre=NCEP, template=None, tail=b"", local=b"", **keys
):
    """A field at the surface with a forecast time of `start` hours. With `ranges`, it ends at `end`."""
    keys = {"typeOfLevel": "surface", "centre": centre, "deleteLocalDefinition": 1} | keys
    encoded = message(value, **dated(run), **keys)
    pieces = dict(sections(encoded))
    body = pieces[4][9:17] + b"\1" + start.to_bytes(4) + pieces[4][22:34]
    if ranges:
        body += (
            end.year.to_bytes(2) + bytes([*end.timetuple()[1:6], len(ranges)]) + bytes(4) + b"".join(ranges)
        )
    body = bytes(2) + (template or 8 * bool(ranges)).to_bytes(2) + body + tail
    pieces[4] = (len(body) + 5).to_bytes(4) + b"\4" + body
    pieces[2] = (len(local) + 5).to_bytes(4) + b"\2" + local if local else b""
    return assemble(encoded, *(pieces[number] for number in sorted(pieces)))


def rain(start, end, run=JANUARY, **keys):
    valid = run + dt.timedelta(hours=end)
    return grib2(start, time_range(SUM, end - start), end=valid, run=run, value=end - start, **RAIN, **keys)


@pytest.fixture
def dataset(tmp_path):
    def open_fields(*fields, **options):
        path = write(tmp_path / f"{len(list(tmp_path.iterdir()))}.grib", *fields)
        return xr.open_dataset(path, engine="gribzarr", **options)

    return open_fields


def firsts(array):
    return array.values[..., 0, 0].ravel().tolist()


def own(ds, name, role):
    return ds[ds[name].attrs[role]]


def bounds(ds, name=None):
    """A variable's windows: in hours from the run, or as dates."""
    (name,) = [name] if name else ds
    values = ds[own(ds, name, "window_start").attrs["bounds"]].values.reshape(-1, 2)
    return (values / HOUR if values.dtype.kind == "m" else values.astype("M8[h]").astype(str)).tolist()


# Statistics that are coded as instants.


@pytest.mark.parametrize(
    ("centre", "table", "number", "at_step_0", "later"),
    [
        (ROME, 2, 61, 0, 4),
        (ROME, 2, 15, 0, 2),
        (ROME, 201, 102, 0, 4),
        (ROME, 2, 111, 0, 3),
        (DWD, 2, 111, 1, 3),
        (NCEP, 2, 63, 10, 4),
    ],
)
def test_step_0_as_an_instant_joins_its_series(dataset, centre, table, number, at_step_0, later):
    ds = dataset(*(grib1(centre, table, number, later if h else at_step_0, 0, h, value=h) for h in range(3)))
    (variable,) = ds.values()
    assert (firsts(variable), bounds(ds)) == ([0, 1, 2], [[0, 0], [0, 1], [0, 2]])


def test_step_0_as_an_instant_in_grib2(dataset):
    assert firsts(dataset(grib2(**RAIN), rain(0, 3)).tp) == [0, 3]


def test_a_sum_that_is_always_an_instant_is_one_series_with_no_window_claimed(dataset):
    (variable,) = dataset(*(grib1(ROME, 2, 61, 0, h, value=h) for h in range(3))).values()
    assert firsts(variable) == [0, 1, 2]
    assert "window_start" not in variable.attrs


def test_ecmwfs_grib1_windows(dataset):
    assert bounds(dataset(grib1(ECMWF, 128, 169, 0, 6), grib1(ECMWF, 128, 169, 10, 1, 44))) == [
        [0, 6],
        [0, 300],
    ]
    assert bounds(dataset(grib1(ECMWF, 128, 121, 10, 1, 44))) == [[294, 300]]
    assert bounds(dataset(grib1(ECMWF, 128, 228, 0, 6, **ERA5))) == [[5, 6]]
    assert "window_start" not in dataset(grib1(ECMWF, 128, 167, 0, 6)).t2m.attrs


# The end of a window.


@pytest.mark.parametrize(
    ("start", "length", "end", "centre", "expected"),
    [
        (0, 3, at(0), NCEP, [0, 3]),
        (6, 3, at(0), NCEP, [6, 9]),
        (6, 3, at(3), NCEP, [6, 9]),
        (6, 3, dt.datetime(9999, 12, 31), NCEP, [6, 9]),
        # A negative forecast time in two's complement.
        (2**32 - 3, 3, at(0), NCEP, [-3, 0]),
        # NDFD's forecast time is the end.
        (12, 12, at(12), NDFD, [0, 12]),
        (0, 12, at(0), NDFD, [-12, 0]),
    ],
)
def test_only_an_impossible_end_gives_way(dataset, start, length, end, centre, expected):
    assert bounds(dataset(grib2(start, time_range(SUM, length), end=end, centre=centre, **RAIN))) == [
        expected
    ]


def test_steps_in_months_are_those_of_the_calendar(dataset):
    ds = dataset(*(grib1(NCEP, 2, 11, 3, month, month + 1, unit=3) for month in (0, 1)))
    assert bounds(ds) == [["2026-01-01T00", "2026-02-01T00"], ["2026-02-01T00", "2026-03-01T00"]]
    assert_array_equal(ds.valid_time[0], np.array(["2026-02", "2026-03"], "M8[s]"))


# Means over many runs.

WHOLE_JANUARY = [["2026-01-01T00", "2026-02-01T00"]]
MONTHLY_MEANS = {
    "analyses": lambda: grib1(NCEP, 2, 11, 123, 0, 6, 124),
    "6 h forecasts": lambda: grib1(NCEP, 2, 11, 113, 6, 6, 124),
    "NCEP's successive sums": lambda: grib1(NCEP, 2, 61, 129, 0, 3, 248),
    "NCEP's 6-hourly means": lambda: grib1(NCEP, 2, 59, 138, 0, 6, 124),
    "NCEP's 12-hourly sums": lambda: grib1(NCEP, 2, 61, 139, 0, 6, 62),
    "JRA-55's": lambda: grib1(JMA, 200, 61, 130, 0, 6, 124),
    "ERA5's sums": lambda: grib1(ECMWF, 128, 228, 130, 0, 12, 62, run=at(-6), marsStream="moda", **ERA5),
    "CFSR's analyses": lambda: grib2(0, time_range(194, 124, 6), time_range(0, 6), end=at(6)),
    "CFSR's sums": lambda: grib2(0, time_range(204, 124, 6), time_range(SUM, 6), end=at(6), **RAIN),
    "wgrib2's": lambda: grib2(0, time_range(0, 738, 6, kind=1), end=at(738)),
}


@pytest.mark.parametrize("make", MONTHLY_MEANS.values(), ids=MONTHLY_MEANS)
@pytest.mark.parametrize("time_axis", ["reference", "valid"])
def test_one_months_means_line_up(dataset, make, time_axis):
    era5 = grib1(ECMWF, 128, 165, 123, 0, 1, 744, marsStream="moda", **ERA5)
    ds = dataset(era5, make(), time_axis=time_axis)
    one, other = ds.values()
    assert one.dims[:-2] == other.dims[:-2]
    assert one.size == other.size == 40
    assert ds.valid_time.values.ravel() == np.datetime64("2026-01-01")
    assert [bounds(ds, name) for name in ds] == [WHOLE_JANUARY] * 2
    assert other.cell_methods == one.cell_methods == f"{one.dims[-3]}: mean"


def test_months_of_different_lengths_fill_one_axis(dataset):
    months = [(1, 31), (2, 28), (3, 31)]
    ds = dataset(
        *(grib1(NCEP, 2, 11, 123, 0, 6, 4 * days, run=dt.datetime(2026, it, 1)) for it, days in months)
    )
    (variable,) = ds.values()
    assert variable.shape[:2] == (3, 1)
    assert bounds(ds)[1] == ["2026-02-01T00", "2026-03-01T00"]


def test_means_of_one_hour_of_the_day_line_up_by_that_hour(dataset):
    hourly = {"marsStream": "mnth", **ERA5}
    ds = dataset(
        grib1(ECMWF, 128, 167, 123, 0, 24, 31, run=at(3), **hourly),
        grib1(ECMWF, 128, 228, 128, 8, 9, 31, run=at(-6), **hourly),
    )
    assert ds.time.values == np.datetime64("2026-01-01T03")
    assert [bounds(ds, name) for name in ds] == [WHOLE_JANUARY] * 2


def test_means_of_different_steps_stay_apart(dataset):
    fields = [
        grib2(0, time_range(205, 124, hours), time_range(0, hours), end=at(6), value=hours)
        for hours in (3, 6)
    ]
    assert sorted(firsts(variable) for variable in dataset(*fields).values()) == [[3], [6]]


@pytest.mark.parametrize(
    ("coded", "expected"),
    [
        ((123, 0, 6, 20), [0, 120]),
        ((113, 12, 24, 5), [12, 132]),
        ((128, 0, 6, 5), [0, 102]),
        ((131, 0, 3, 8), [0, 24]),
    ],
)
def test_other_means_over_runs_have_their_whole_window(dataset, coded, expected):
    assert bounds(dataset(grib1(NCEP, 2, 11, *coded))) == [expected]


def test_a_local_statistic_that_counts_no_runs_keeps_its_window(dataset):
    assert bounds(dataset(grib2(0, time_range(193, 6), end=at(6)))) == [[0, 6]]


def test_a_missing_forecast_month_follows_from_the_verifying_month(dataset):
    season = {"localDefinitionNumber": 16, "verifyingMonth": 202602, "forecastMonth": 65535}
    ds = dataset(grib1(ECMWF, 128, 167, 10, *divmod(59 * 24, 256), **season))
    assert ds.lead_month.values.tolist() == [2]
    assert bounds(ds) == [["2026-02-01T00", "2026-03-01T00"]]


# CF.


def test_windows_have_bounds_on_the_axis_that_cell_methods_names(tmp_path, open_dataset):
    ds = open_dataset(write(tmp_path / "a", grib2(), rain(0, 3), rain(3, 6)))
    assert ds.tp.cell_methods == "step: sum"
    assert_array_equal(ds[ds.step.bounds] / HOUR, [[0, 0], [0, 3], [3, 6]])
    assert_array_equal(own(ds, "tp", "window_start") / HOUR, [np.nan, 0, 3])
    assert len(ds) == 2


@pytest.mark.filterwarnings("ignore:Variable .* has datetime type and a bounds variable")
def test_bounds_survive_a_writer_that_picks_its_own_units(tmp_path, dataset):
    pytest.importorskip("netCDF4")
    ds = dataset(rain(0, 1), rain(1, 2), time_axis="valid")
    ds.drop_encoding().to_netcdf(tmp_path / "a.nc")
    written = xr.load_dataset(tmp_path / "a.nc")
    assert bounds(written, "tp") == bounds(ds)
    assert_array_equal(written[written.valid_time.bounds], ds[ds.valid_time.bounds])


def test_a_file_of_step_0_joins_the_later_ones(tmp_path):
    pytest.importorskip("dask")
    files = [write(tmp_path / str(end), rain(0, end)) for end in (0, 1)]
    assert bounds(xr.open_mfdataset(files, engine="gribzarr", full_names=True)) == [[0, 0], [0, 1]]


def test_an_axis_with_two_sets_of_windows_has_the_bounds_of_neither(dataset):
    ds = dataset(rain(0, 3), rain(3, 6), rain(0, 6))
    assert "bounds" not in ds.step.attrs
    assert (bounds(ds, "tp"), bounds(ds, "tp_total")) == ([[0, 3], [3, 6]], [[0, 3], [0, 6]])


@pytest.mark.parametrize("time_axis", ["reference", "valid"])
def test_netcdf_has_no_undeclared_fill_value(tmp_path, dataset, time_axis):
    netcdf = pytest.importorskip("netCDF4")
    monthly = grib1(NCEP, 2, 33, 123, 0, 6, 124)
    dataset(grib2(run=at(-6)), rain(0, 3), rain(3, 9), monthly, time_axis=time_axis).to_netcdf(
        tmp_path / "a.nc"
    )
    with netcdf.Dataset(tmp_path / "a.nc") as file:
        assert min(variable[...].min() for variable in file.variables.values()) > -1e15
        assert any(np.ma.is_masked(it[...]) for name, it in file.variables.items() if "window_start" in name)


def test_jmas_notes_split_nothing(dataset):
    notes = [bytes([step + 1, 0, 0, 0, step + 3, 0, 0, 0]) for step in range(2)]
    fields = [grib2(step, centre=JMA, template=50000, tail=notes[step], value=step) for step in range(2)]
    (variable,) = dataset(*fields).values()
    assert firsts(variable) == [0, 1]


# One time axis.


def forecast(run, step, parameter=167, **keys):
    """Its value is the hour of its run."""
    return message(run, paramId=parameter, **dated(at(run)), step=step, **keys)


def hours(array):
    values = array.values - np.datetime64(JANUARY) if array.dtype.kind == "M" else array.values
    return values / HOUR


def test_each_valid_time_shows_its_run_and_step(tmp_path, open_dataset):
    fields = [
        forecast(run, step, parameter) for run in (0, 6) for step in (0, 3, 9) for parameter in (167, 168)
    ]
    ds = open_dataset(write(tmp_path / "a", *fields), time_axis="valid")
    assert_array_equal(hours(ds.valid_time), [0, 3, 6, 9, 15])
    assert_array_equal(hours(ds.reference_time), firsts(ds.d2m))
    assert_array_equal(hours(ds.forecast_step), [0, 3, 0, 3, 9])


def test_levels_from_different_runs_show_it(dataset):
    fields = [forecast(0, 6, 130, level=500), forecast(0, 6, 130, level=850), forecast(6, 0, 130, level=500)]
    ds = dataset(*fields, forecast(0, 3), time_axis="valid")
    assert_array_equal(hours(own(ds, "t", "reference_time")), [[np.nan, np.nan], [0, 6]])
    assert_array_equal(hours(own(ds, "t", "forecast_step")[1]), [6, 0])
    assert "reference_time" not in ds.coords


def test_windows_by_valid_time(dataset):
    ds = dataset(rain(0, 3), rain(3, 9), time_axis="valid")
    assert bounds(ds) == [["2026-01-01T00", "2026-01-01T03"], ["2026-01-01T03", "2026-01-01T09"]]
    assert ds.tp.cell_methods == "valid_time: sum"


@pytest.mark.parametrize(
    ("u_runs", "v_runs", "expected"),
    [
        ((0, 6), (0,), (0, 0)),
        ((0, 3), (0, 6), (0, 0)),
        ((0, 3, 6), (3, 6), (6, 6)),
        ((0,), (6,), (np.nan, 6)),
    ],
)
def test_both_components_come_from_one_run(tmp_path, u_runs, v_runs, expected):
    fields = [forecast(run, 9 - run, it) for it, runs in ((165, u_runs), (166, v_runs)) for run in runs]
    index = gribzarr.index(write(tmp_path / "a", *fields), time_axis="valid")
    ds = xr.open_dataset(index, engine="gribzarr")
    assert_array_equal(firsts(ds.u10) + firsts(ds.v10), expected)
    assert_array_equal([hours(own(ds, name, "reference_time"))[0] for name in ("u10", "v10")], expected)
    assert index.fields().position.notna().sum() == np.isfinite(expected).sum()


@pytest.mark.parametrize(("u_runs", "v_runs", "expected"), [((0, 6), (0,), 0), ((0,), (6,), np.nan)])
def test_a_filter_for_one_component_changes_no_run(tmp_path, u_runs, v_runs, expected):
    fields = [forecast(run, 9 - run, it) for it, runs in ((165, u_runs), (166, v_runs)) for run in runs]
    file = write(tmp_path / "a", *fields)
    gribzarr.index(file, tmp_path / "index")
    for source in (file, tmp_path / "index"):
        index = gribzarr.index(source, time_axis="valid", variables="u10")
        ds = xr.open_dataset(index, engine="gribzarr")
        assert list(ds) == ["u10"] == index.fields().variable.unique().tolist()
        assert_array_equal(firsts(ds.u10), [expected])


def test_a_mean_has_a_plain_name_only_if_no_instant_has_it(dataset):
    assert list(dataset(grib1(ROME, 2, 111, 3, 0, 3))) == ["asob_s"]
    s2s = {"centre": ECMWF, "productionStatusOfProcessedData": 6, "typeOfSecondFixedSurface": 8}
    cloud = {"parameterCategory": 6, "parameterNumber": 1}
    assert list(dataset(grib2(0, time_range(0, 24), end=at(24), **s2s, **cloud))) == ["tcc_avg"]


def era5(hour, version, minute=0):
    return grib1(ECMWF, 128, 167, 0, run=at(hour + minute / 60), experimentVersionNumber=version, **ERA5)


@pytest.mark.parametrize("time_axis", ["reference", "valid"])
def test_preliminary_times_are_marked(dataset, time_axis):
    ds = dataset(era5(0, "0001"), era5(1, "0005"), era5(1, "0001"), era5(2, "0005"), time_axis=time_axis)
    assert own(ds, "t2m", "is_preliminary").values.ravel().tolist() == [0, 0, 1]


def test_rounding_hides_neither_a_preliminary_field_nor_the_true_run(dataset):
    with pytest.raises(gribzarr.UsageError, match="would merge"):
        dataset(era5(0, "0001"), era5(1, "0005"), round_time="6h")
    ds = dataset(era5(0, "0001", minute=1), round_time="1h", time_axis="valid")
    assert (ds.reference_time - ds.valid_time).values == np.timedelta64(1, "m")


def test_scattered_times_load_only_their_own_parts(tmp_path):
    tables, hour = [], 0
    # Each batch is too large to be kept in the snapshot, and too small to be merged with the one before.
    for count in (100, 45, 20):
        for it in range(hour, hour + count):
            write(tmp_path / "grib" / f"{it}", forecast(it, 0))
        gribzarr.index(tmp_path / "grib", tmp_path / "index")
        tables.append(set((tmp_path / "index").glob("fields-*")))
        hour += count
    (middle,) = tables[1] - tables[0]
    middle.unlink()
    t2m = xr.open_dataset(tmp_path / "index", engine="gribzarr").t2m
    assert firsts(t2m.isel(time=[0, -1, 0])) == [0, 164, 0]
    with pytest.raises(gribzarr.GribzarrError):
        t2m.isel(time=120).load()


# NDFD's coded weather.


def weather(step, keys):
    """With seven bits to a character, as NDFD packs them."""
    text = "".join(f"{key}\0" for key in keys)
    bits = "".join(f"{ord(letter):07b}" for letter in text)
    packed = int(bits + "0" * (-len(bits) % 8), 2).to_bytes((len(bits) + 7) // 8)
    local = b"\1\0\1" + len(text).to_bytes(4) + bytes(6) + b"\7\1" + packed
    return grib2(step, centre=NDFD, local=local, parameterCategory=1, parameterNumber=192)


def test_coded_weather_keeps_each_messages_keys(tmp_path):
    lists = [
        ["<NoCov>:<NoWx>:<NoInten>:<NoVis>:", key] for key in ("Chc:R:-:<NoVis>:", "Def:S:+:1/4SM:^Lkly:BS")
    ]
    for step, keys in enumerate(lists):
        gribzarr.index(write(tmp_path / f"{step}.grib", weather(step, keys)), tmp_path / "index")
    datasets = [xr.open_dataset(tmp_path / "index", engine="gribzarr")]
    if "netcdf4" in xr.backends.list_engines():
        datasets[0].to_netcdf(tmp_path / "a.nc")
        datasets.append(xr.load_dataset(tmp_path / "a.nc"))
    for ds in datasets:
        (variable,) = ds.values()
        numbers = variable[variable.key_list]
        assert [numbers.attrs[f"keys_{number}"].splitlines() for number in numbers.values[0]] == lists


# Gaps.


def era5_archive(path, day_hours, days=3, lacking=(), analyses=True):
    """As the CDS gives it: analyses, and sums from the forecasts of 06 and 18 UTC, for whole days."""
    fields = []
    for hour in (24 * day + hour for day in range(days) for hour in day_hours):
        step = (hour - 7) % 12 + 1
        if analyses and ("t2m", hour) not in lacking:
            fields.append(grib1(ECMWF, 128, 167, 0, run=at(hour), **ERA5))
        if ("tp", hour) not in lacking:
            fields.append(grib1(ECMWF, 128, 228, 4, step - 1, step, run=at(hour - step), **ERA5))
    report = json.loads(command("verify", write(path, *fields), "--json").stdout)
    return [(gap["time"], gap["step"], gap["variables"]) for gap in report["gaps"]]


@pytest.mark.parametrize(
    ("day_hours", "analyses"),
    [(range(24), True), (range(24), False), (range(0, 24, 6), True), ([0], True), ([12], True)],
)
def test_a_complete_era5_archive_has_no_gaps(tmp_path, day_hours, analyses):
    assert era5_archive(tmp_path / "a", day_hours, analyses=analyses) == []


def test_an_incomplete_era5_archive_has(tmp_path):
    lacking = {("t2m", 26), ("t2m", 30), ("tp", 9), *(("tp", hour) for hour in range(43, 55))}
    assert era5_archive(tmp_path / "a", range(24), lacking=lacking) == [
        ("2026-01-02T02:00", None, []),
        ("2026-01-01T06:00", "3h", ["tp"]),
        ("2026-01-02T06:00", None, ["t2m"]),
        ("2026-01-02T18:00", None, ["tp"]),
    ]
