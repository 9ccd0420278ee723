"""Directions are interpolated round the circle, and categories not at all."""

import pickle

import numpy as np
import pytest
import xarray as xr
from grids import box, message, opened

import gribzarr

pytestmark = pytest.mark.filterwarnings("error")
GRID = box((1, 0), (0, 1), 2, 2)


def parameter(code):
    keys = GRID | {"centre": 7, "tablesVersion": 30, "localTablesVersion": 1}
    return keys | dict(zip(("discipline", "parameterCategory", "parameterNumber"), code, strict=True))


def between(values, places, **attributes):
    """Along the equator, from a point with the first value to one with the second."""
    field = xr.DataArray([values] * 2, {"latitude": [0, 1], "longitude": [0, 1]}, attrs=attributes)
    return gribzarr.at(field, 0, places, "bilinear").values


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        *((code, 355) for code in [(0, 2, 0), (10, 0, 4), (10, 0, 7), (10, 0, 10), (10, 1, 0), (10, 2, 2)]),
        *((code, 350) for code in [(0, 1, 19), (0, 1, 33), (0, 1, 192), (2, 3, 0), (2, 0, 198), (0, 6, 8)]),
        *((code, 265) for code in [(0, 0, 0), (0, 6, 1), (0, 7, 6), (2, 0, 4), (10, 2, 0), (0, 250, 250)]),
    ],
)
def test_the_tables_say_how_a_parameter_is_blended(tmp_path, code, expected):
    data = opened(tmp_path / "a.grib", message(parameter(code), np.array([350.0, 10, 350, 10])))
    data.to_netcdf(tmp_path / "a.nc")
    with xr.open_dataset(tmp_path / "a.nc") as saved:
        for source in (data, data.chunk(), data.chunk()[list(data)] + 0, data.compute(), saved):
            for result in (
                gribzarr.regrid(source, ([0.5], [0.25])),
                gribzarr.at(source, 0.5, 0.25, "bilinear"),
            ):
                (variable,) = result.data_vars.values()
                assert variable.values.item() == pytest.approx(expected, abs=1e-3)


def test_each_variable_of_a_dataset_is_blended_in_its_own_way(tmp_path):
    fields = (
        message(parameter(code), np.array([350.0, 10, 350, 10]))
        for code in [(0, 2, 0), (0, 1, 19), (0, 0, 0)]
    )
    result = pickle.loads(
        pickle.dumps(gribzarr.regrid(opened(tmp_path / "a.grib", *fields), ([0.5], [0.75])))
    )
    assert sorted(round(variable.values.item()) for variable in result.values()) == [5, 10, 95]


def test_angles_keep_their_convention():
    places = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(between([340, 20], places, units="degree"), [340, 350, 0, 10, 20], atol=1e-9)
    np.testing.assert_allclose(between([160, -160], places, units="degrees"), [160, 170, -180, -170, -160])
    np.testing.assert_allclose(between([-20, 20], places, units="degree"), [-20, -10, 0, 10, 20], atol=1e-9)
    np.testing.assert_allclose(between([6, 0.1], [0.25], units="radians"), 6 + (0.1 + 2 * np.pi - 6) / 4)
    np.testing.assert_allclose(between([340, 20], [0.25], standard_name="wind_from_direction"), 350)


def test_missing_directions_are_weighed_out():
    values = [[350, 20], [np.nan, 20]]
    field = xr.DataArray(values, {"latitude": [0, 1], "longitude": [0, 1]}, attrs={"units": "degree"})
    np.testing.assert_allclose(gribzarr.at(field, [0.5, 1], [0.5, 0], "bilinear"), [10, np.nan])


@pytest.mark.parametrize(
    ("attributes", "is_category"),
    [
        ({"flag_values": [1, 5], "flag_meanings": "rain snow"}, True),
        ({"long_name": "Soil type", "units": "~"}, True),
        ({"standard_name": "land_binary_mask", "units": "1"}, True),
        ({"GRIB_name": "weather interpretation (WMO)", "units": "1"}, True),
        ({"GRIB_name": "Icing Severity", "units": "1"}, True),
        ({"GRIB_name": "Fire daily severity rating", "units": "1"}, False),
        ({"GRIB_name": "Aerosol type 1 mixing ratio", "units": "kg kg-1"}, False),
        ({"GRIB_name": "Land use class fraction", "units": "1"}, False),
        ({"GRIB_name": "Forest fire weather index", "units": "1"}, False),
        ({"GRIB_units": "Code table 4.222", "units": "%"}, False),
        ({"long_name": "param0_250_250, at a surface of type 200"}, False),
        ({"units": "degrees Celsius"}, False),
    ],
)
def test_attributes_mark_a_category(attributes, is_category):
    assert between([1, 401], [0.25], **attributes) == (1 if is_category else 101)
