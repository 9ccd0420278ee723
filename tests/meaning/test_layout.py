"""Collections that make other readers lose fields, and the layout that keeps each of them."""

import numpy as np
import pytest
from fixtures import lat_lon_keys, layer, level, message, ramp, write
from numpy.testing import assert_allclose, assert_array_equal

import gribzarr

HOUR = np.timedelta64(1, "h")
T2M = {"paramId": 167}
TP = {"productDefinitionTemplateNumber": 8, "parameterCategory": 1, "parameterNumber": 8, "centre": 7}
TP |= {"typeOfLevel": "surface", "level": 0, "typeOfStatisticalProcessing": 1}


def bases(array):
    """The base of each field's ramp."""
    return array.values[..., 0, 0].round(2)


def member(number):
    return {"productDefinitionTemplateNumber": 1, "perturbationNumber": number} | T2M


@pytest.fixture
def collect(tmp_path, open_dataset):
    """Writes a file for each list of fields, opens the folder, and checks that every field has its place."""

    def collect(*files, **options):
        expected = []
        for number, fields in enumerate(files):
            write(tmp_path / f"{number:02}.grib2", *(message(base, **keys) for base, keys in fields))
            expected += [base for base, _ in fields]
        dataset = open_dataset(tmp_path, **options)
        rows = list(gribzarr.index(tmp_path, **options).fields().itertuples())
        for row, base in zip(rows, expected, strict=True):
            if row.position is not None or "time_axis" not in options:
                assert_allclose(dataset[row.variable][row.position], ramp(base), atol=1e-4)
        return dataset

    return collect


def gfs_file(run, step):
    base, when = 1000 * run + 20 * step, {"dataTime": 100 * run, "step": step}
    fields = [(base, T2M | when), (base + 1, {"paramId": 165} | when)]
    fields += [(base + 2 + at, {"level": it} | when) for at, it in enumerate((850, 500))]
    fields += [(base + 4 + at, {"paramId": 156, "level": it} | when) for at, it in enumerate((850, 500, 250))]
    if step:
        bucket = (step - 1) // 6 * 6
        for start in (bucket, 0):
            fields.append((base + 7 + start, TP | {"dataTime": 100 * run, "stepRange": f"{start}-{step}"}))
    return fields


def test_forecast_with_buckets_totals_and_repeats(collect):
    ds = collect(*(gfs_file(run, step) for run in (0, 6) for step in (0, 3, 6, 9, 12)))
    assert set(ds.data_vars) == {"t2m", "u10", "t", "gh", "tp", "tp_total"}
    assert ds.t2m.dims == ds.u10.dims == ("time", "step", "latitude", "longitude")
    assert ds.t.dims == ds.gh.dims == ("time", "step", "isobaricInhPa", "latitude", "longitude")
    assert_array_equal(ds.isobaricInhPa, [850, 500, 250])
    assert ds.t.sel(isobaricInhPa=250).isnull().all()
    assert_array_equal(bases(ds.tp[0]), [np.nan, 67, 127, 193, 253])
    assert_array_equal(bases(ds.tp_total[0]), [np.nan, 67, 127, 187, 247])
    assert_array_equal(ds[ds.tp.attrs["window_start"]][1:] / HOUR, [0, 0, 6, 6])
    assert "windows_overlap" in ds.tp.attrs
    assert_array_equal(ds.valid_time, ds.time + ds.step)


def test_control_and_members_share_an_axis(collect):
    kinds = [{"typeOfEnsembleForecast": kind} for kind in (1, 3, 3)]
    ds = collect(*([(10 + number, member(number) | kinds[number])] for number in (2, 0, 1)))
    assert_array_equal(ds.number, [0, 1, 2])
    assert_array_equal(bases(ds.t2m[0, 0]), [10, 11, 12])


def test_deterministic_field_is_not_a_member(collect):
    ds = collect([(1, T2M)], [(2, member(1)), (3, member(2))])
    assert sorted("number" in ds[name].dims for name in ds.data_vars) == [False, True]


def test_hindcasts_keep_their_model_versions(collect):
    def hindcast(year, day):
        keys = {"productDefinitionTemplateNumber": 60, "dataDate": year * 10000 + 101, "step": 24}
        version = {"YearOfModelVersion": 2024, "MonthOfModelVersion": 1, "DayOfModelVersion": day}
        return year + 10 * day, keys | version | {"HourOfModelVersion": 0, "MinuteOfModelVersion": 0}

    ds = collect([hindcast(year, day) for year in (2004, 2005) for day in (4, 8)])
    assert_array_equal(ds.model_version, np.array(["2024-01-04", "2024-01-08"], "M8[s]"))
    assert ds.t_hindcast.notnull().all()


def test_layers_that_share_a_side(collect):
    helicity = {"parameterCategory": 7, "parameterNumber": 8}
    shear = {"parameterCategory": 2, "parameterNumber": 15}
    fields = [(top, helicity | layer(103, top, 0)) for top in (1000, 3000)]
    ds = collect(fields + [(top + 1, shear | layer(103, 0, top)) for top in (1000, 6000)])
    assert ds.indexes["heightAboveGroundLayer"].is_unique
    for name, tops in (("hlcy", [1000, 3000]), ("vucsh", [1000, 6000])):
        held = ds[name].dropna("heightAboveGroundLayer")
        assert sorted(held.heightAboveGroundLayer_top.values) == tops
        assert_array_equal(held.heightAboveGroundLayer_bottom, [0, 0])


def test_soil_layers_have_fractional_depths(collect):
    depths = [0, 10, 40, 100, 200]
    soil = {"centre": 7, "discipline": 2, "parameterCategory": 0, "parameterNumber": 192}
    ds = collect([(at, soil | layer(106, *depths[at : at + 2], scale=2)) for at in range(4)])
    assert_array_equal(ds.depthBelowLandLayer_top, [0, 0.1, 0.4, 1])
    assert_array_equal(ds.depthBelowLandLayer_bottom, [0.1, 0.4, 1, 2])


def test_pressures_below_one_hectopascal(collect):
    exact = {"scaleFactorOfFirstFixedSurface": 0}
    ds = collect([(pa, exact | {"scaledValueOfFirstFixedSurface": pa}) for pa in (100, 40, 10, 1)])
    assert_array_equal(ds.isobaricInhPa, [1, 0.4, 0.1, 0.01])


def test_times_seconds_apart(collect):
    ds = collect([(second, {"minute": 2, "second": second}) for second in (10, 40)])
    assert_array_equal(ds.time, np.array(["2026-01-01T00:02:10", "2026-01-01T00:02:40"], "M8[s]"))


def test_unknown_parameters_stay_apart(collect):
    local = {"centre": 99, "parameterCategory": 1} | level(1)
    ds = collect([(it, local | {"parameterNumber": it}) for it in (250, 251, 252)] + [(1, {})])
    assert set(ds.data_vars) == {"p0_1_250_c99", "p0_1_251_c99", "p0_1_252_c99", "t"}


def test_grid_of_one_shape_in_another_place(collect):
    ds = collect([(1, T2M)], [(2, T2M | lat_lon_keys(5, 8, west=110) | {"dataTime": 600})])
    assert len(ds.data_vars) == 2
    assert_array_equal(ds.longitude_2.values, ds.longitude.values + 100)


def test_one_centre_shares_a_grid_in_both_directions(open_dataset, tmp_path):
    upward = {
        "jScansPositively": 1,
        "latitudeOfFirstGridPointInDegrees": 46,
        "latitudeOfLastGridPointInDegrees": 50,
    }
    fields = message(1), message(2, **upward, step=3), message(3, **upward, **T2M, centre=7)
    ds = open_dataset(write(tmp_path / "a", *fields))
    assert_array_equal(ds.t[0, :, 0], [ramp(1), ramp(2)[::-1]])
    assert_array_equal(ds.t2m[0, 0], ramp(3))
    assert_array_equal(ds.latitude_2.values, ds.latitude.values[::-1])


def test_hole_reads_as_nan(collect):
    ds = collect([(1, {"level": 850}), (2, {"level": 500}), (3, {"level": 850, "step": 3})])
    assert_array_equal(bases(ds.t[0]), [[1, 2], [3, np.nan]])


TWO_RUNS = [(10 * run + step, {"dataTime": 100 * run, "step": step}) for run in (0, 6) for step in (0, 6)]


def test_overlapping_runs_keep_every_field(collect):
    assert_array_equal(bases(collect(TWO_RUNS).t[:, :, 0]), [[0, 6], [60, 66]])


@pytest.mark.parametrize(("fields", "expected"), [(TWO_RUNS, [0, 60, 66]), (TWO_RUNS[1:3], [60])])
def test_valid_time_takes_the_shortest_step(collect, tmp_path, fields, expected):
    ds = collect(fields, time_axis="valid")
    assert ds.t.dims[0] == "valid_time"
    assert "step" not in ds.dims
    assert_array_equal(bases(ds.t[:, 0]), expected)
    assert gribzarr.index(tmp_path, time_axis="valid").fields().position.isna().sum() == 1


def test_valid_time_ranks_an_empty_window_last(collect):
    fields = [(1, TP | {"stepRange": "0-1"}), (2, TP | {"dataTime": 100, "stepRange": "0-0"})]
    ds = collect(fields, time_axis="valid")
    assert_array_equal(bases(ds.tp), [1])
    assert ds[ds.tp.attrs["window_start"]] == np.datetime64("2026-01-01T00")


def test_clash_keeps_both_and_names_both_files(collect, tmp_path):
    with pytest.warns(gribzarr.GribzarrWarning, match=r"01\.grib2.*00\.grib2"):
        ds = collect([(1, T2M)], [(2, T2M)])
    assert sorted(bases(ds[name]).item() for name in ds.data_vars) == [1, 2]


def test_repeat_in_another_packing_counts_once(collect):
    assert list(collect([(1, T2M)], [(1, T2M | {"packing": "grid_ieee"})]).data_vars) == ["t2m"]


def test_editions_share_a_variable(collect):
    ds = collect([(1, {"edition": 1})], [(2, {"step": 6})])
    assert_array_equal(bases(ds.t).ravel(), [1, 2])


def test_round_time_aligns_products(collect):
    fields = [(1, {"minute": 2, "second": 10}), (2, T2M | {"minute": 1, "second": 55})]
    assert_array_equal(collect(fields, round_time="2min").time, [np.datetime64("2026-01-01T00:02")])


def test_round_time_refuses_to_merge_fields(collect):
    with pytest.raises(gribzarr.UsageError, match="would merge"):
        collect([(1, {"second": 10}), (2, {"second": 20})], round_time="2min")
