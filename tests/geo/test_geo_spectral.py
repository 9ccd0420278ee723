"""Synthesis of spherical harmonics, against SciPy and DUCC."""

import pickle

import eccodes
import numpy as np
import pyproj
import pytest
import xarray as xr
from grids import GRIDS, POLE, degrees, message, opened
from scipy.special import sph_harm_y

import gribzarr

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(9)
PLACES = np.r_[90, -90, 0, 89.9, 68.4, RANDOM.uniform(-90, 90, 40)], RANDOM.uniform(-180, 360, 45)
STRETCH = degrees(latitudeOfStretchingPole=90, longitudeOfStretchingPole=0) | {
    "stretchingFactorScaled": 2_400_000
}


def spectral(path, truncation, **keys):
    """A field with as much in its shortest waves as in its longest."""
    handle = eccodes.codes_grib_new_from_samples("sh_sfc_grib2")
    count = (truncation + 1) * (truncation + 2)
    for key, value in (keys | dict.fromkeys("JKM", truncation) | {"numberOfDataPoints": count}).items():
        eccodes.codes_set(handle, key, value)
    values = np.random.default_rng(truncation).normal(size=count)
    values[1 : 2 * (truncation + 1) : 2] = 0
    eccodes.codes_set_values(handle, values)
    (field,) = opened(path, eccodes.codes_get_message(handle), dtype="float64").data_vars.values()
    eccodes.codes_release(handle)
    return field.squeeze()


def by_scipy(field, latitude, longitude):
    order, degree = np.triu_indices(field.attrs["GRIB_J"] + 1)
    harmonics = sph_harm_y(
        degree, order, np.radians(90 - latitude)[..., None], np.radians(longitude)[..., None]
    )
    # SciPy's have the Condon-Shortley phase, and integrate to 1 where ECMWF's average 1.
    scale = np.sqrt(4 * np.pi) * (-1.0) ** order * np.where(order, 2, 1)
    return (harmonics @ (scale * field.values.view(complex))).real


def test_stations_and_grids(tmp_path):
    field = spectral(tmp_path / "a.grib", 21)
    np.testing.assert_allclose(gribzarr.at(field, *PLACES), by_scipy(field, *PLACES), atol=1e-9)
    axes = np.arange(90, -91, -15.0), np.arange(0, 360, 18.0)
    expected = by_scipy(field, *np.meshgrid(*axes, indexing="ij"))
    np.testing.assert_allclose(gribzarr.regrid(field, axes)[2:5, 7], expected[2:5, 7], atol=1e-9)
    np.testing.assert_allclose(gribzarr.regrid(field.chunk(values=100), axes), expected, atol=1e-9)
    target = opened(tmp_path / "b.grib", message(GRIDS["lambert"]))
    np.testing.assert_allclose(
        gribzarr.regrid(field, target),
        by_scipy(field, target.latitude.values, target.longitude.values),
        atol=1e-6,
    )
    assert np.isnan(gribzarr.at(field, np.nan, 0))


@pytest.mark.parametrize("number", [51, 52, 53])
def test_rotated_and_stretched(tmp_path, number):
    keys = (
        {"gridDefinitionTemplateNumber": number}
        | (POLE if number % 2 else {})
        | (STRETCH if number > 51 else {})
    )
    field = spectral(tmp_path / "a.grib", 21, **keys)
    latitude, longitude = PLACES
    if number % 2:
        rotation = pyproj.Proj("+proj=ob_tran +o_proj=longlat +o_lat_p=40 +lon_0=10 +R=1")
        longitude, latitude = np.degrees(rotation(longitude, latitude))
    if number > 51:
        sine, squared = np.sin(np.radians(latitude)), 2.4**2
        latitude = np.degrees(
            np.arcsin(
                (((1 - squared) + (1 + squared) * sine) / ((1 + squared) + (1 - squared) * sine)).clip(-1, 1)
            )
        )
    np.testing.assert_allclose(gribzarr.at(field, *PLACES), by_scipy(field, latitude, longitude), atol=1e-4)


@pytest.mark.parametrize("truncation", [1279, 2559])
def test_high_truncations_agree_with_ducc(tmp_path, truncation):
    ducc = pytest.importorskip("ducc0")
    field = spectral(tmp_path / "a.grib", truncation).load()
    coefficients = (
        field.values.view(complex) * np.sqrt(4 * np.pi) * (-1.0) ** np.triu_indices(truncation + 1)[0]
    )
    rings = {
        "theta": np.radians(90 - PLACES[0]),
        "phi0": np.radians(PLACES[1]),
        "nphi": np.ones(45, np.uint64),
    }
    (expected,) = ducc.sht.synthesis(
        alm=coefficients[None], lmax=truncation, spin=0, ringstart=np.arange(45, dtype=np.uint64), **rings
    )
    np.testing.assert_allclose(gribzarr.at(field, *PLACES), expected, atol=1e-8 * expected.std(), rtol=0)


def test_many_distinct_latitudes(tmp_path):
    field = spectral(tmp_path / "a.grib", 42, gridDefinitionTemplateNumber=51, **POLE).load()
    latitude, longitude = np.linspace(-90, 90, 5000), np.arange(5000) * 7.3
    in_pieces = [gribzarr.at(field, latitude[start::25], longitude[start::25]) for start in range(25)]
    np.testing.assert_allclose(gribzarr.at(field, latitude, longitude), np.ravel(in_pieces, "F"), atol=1e-5)


def test_a_real_field_has_its_continents_in_place(corpus):
    data = xr.open_dataset(corpus / "spectral/spherical_pressure_level.grib2", engine="gribzarr")
    australia, pacific, siberia, atlantic = np.ravel(
        gribzarr.at(data.t, [-25, -25, 55, 55], [130, -130, 110, -30])
    )
    assert australia - 10 > pacific > atlantic > siberia + 10


def test_part_of_a_spectrum_is_refused(tmp_path):
    field = spectral(tmp_path / "a.grib", 21)
    with pytest.raises(ValueError, match="all of its 506 coefficients"):
        gribzarr.at(field[:100], 0, 0)
    with pytest.raises(ValueError, match="regrid them"):
        gribzarr.crop(field, 0, 0, 10, 10)


def test_a_lazy_sum_of_several_fields_pickles(tmp_path):
    field = spectral(tmp_path / "a.grib", 21)
    fields = xr.concat([field * factor for factor in range(5)], "factor").chunk(factor=3)
    axes = np.arange(80, -81, -8.0), np.arange(0, 360, 90.0)
    result = pickle.loads(pickle.dumps(gribzarr.regrid(fields, axes)))
    expected = by_scipy(field, *np.meshgrid(*axes, indexing="ij"))
    np.testing.assert_allclose(result, np.multiply.outer(range(5), expected), atol=1e-8)
