"""Every packing against ecCodes, on fields that it writes and on the corpus."""

import csv
import re
import zlib

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import reference
from numpy.testing import assert_allclose, assert_array_equal
from packed import PACKINGS, encode, finish, key_of, weather

import gribzarr

SHAPE = (61, 83)
# The last bit of `exp` and `pow` differs between maths libraries.
INEXACT = re.compile("log|spectral_complex|fourier")


def assert_matches_eccodes(message):
    rounding = 2e-7 if INEXACT.search(key_of(message, "packingType")) else 0
    values = gribzarr.decode(message, mask_sentinels=False).ravel()
    assert_allclose(values, reference(message), rtol=rounding, atol=0)


def only_field(path, **options):
    (variable,) = xr.open_dataset(path, engine="gribzarr", **options).data_vars.values()
    return variable.squeeze()


@pytest.mark.parametrize("gaps", [False, True], ids=["full", "bitmap"])
@pytest.mark.parametrize("packing", PACKINGS)
def test_a_field_reads_as_written_whole_and_in_part(packing, gaps, tmp_path):
    values = weather(SHAPE, gaps=gaps)
    message = encode(values, *PACKINGS[packing])
    assert_matches_eccodes(message)
    whole = gribzarr.decode(message)
    assert_allclose(whole, values, atol=1e-3)

    (tmp_path / "field.grib").write_bytes(message)
    field = only_field(tmp_path / "field.grib", cache=False)
    for part in np.s_[0, 0], np.s_[-1, -1], np.s_[7:30, 40:], np.s_[::-7, 3::5], np.s_[[50, 2, 9], :]:
        assert_array_equal(field[part], whole[part])


@pytest.mark.parametrize("packing", [name for name in PACKINGS if name != "5.50002-reversing"])
def test_a_constant_field_keeps_its_value(packing):
    assert_allclose(gribzarr.decode(encode(np.full(SHAPE, 273.5), *PACKINGS[packing])), 273.5, rtol=1e-6)


@pytest.mark.parametrize("bits", [1, 2, 3, 4, 7, 8, 9, 16, 17, 24, 25, 32])
def test_png_of_every_depth(bits):
    assert_matches_eccodes(encode(weather((37, 53)), 2, "grid_png", bits=bits))


# ecCodes loses the last code when codes do not fill a byte.
@pytest.mark.parametrize("bits", [8, 16])
def test_run_lengths(bits):
    levels = np.array([np.nan, 0.5, 2, 3.5])[np.digitize(weather(SHAPE), [276, 279, 284])]
    levels[20:40] = 2
    handle = eccodes.codes_new_from_message(encode(weather(SHAPE), 2))
    eccodes.codes_set(handle, "dataRepresentationTemplateNumber", 200)
    keys = {"bitsPerValue": bits, "maxLevelValue": 3, "numberOfLevelValues": 3, "decimalScaleFactor": 1}
    eccodes.codes_set_key_vals(handle, keys)
    eccodes.codes_set_array(handle, "levelValues", [5, 20, 35])
    eccodes.codes_set_values(handle, np.nan_to_num(levels, nan=9999).ravel())
    assert_array_equal(gribzarr.decode(finish(handle)), levels)


@pytest.mark.parametrize("packing", ["spectral_simple", "spectral_complex"])
@pytest.mark.parametrize("edition", [1, 2])
def test_spherical_harmonics_read_as_coefficients(edition, packing):
    handle = eccodes.codes_grib_new_from_samples(f"sh_ml_grib{edition}")
    coefficients = eccodes.codes_get_values(handle)
    eccodes.codes_set(handle, "packingType", packing)
    eccodes.codes_set_values(handle, coefficients)
    message = finish(handle)
    assert key_of(message, "packingType") == packing
    assert_matches_eccodes(message)


def test_bi_fourier_coefficients():
    assert_matches_eccodes(finish(eccodes.codes_grib_new_from_samples("lambert_bf_grib2")))


def test_a_grib1_message_past_8_megabytes():
    message = encode(weather((700, 2000)), 1, "grid_ieee", {"precision": 2})
    assert len(message) > 1 << 23
    assert_matches_eccodes(message)


def test_the_corpus_in_the_rarer_packings(corpus):
    rare = re.compile("second_order|run_length|spectral|fourier|ieee|matrix|log_|png")
    with open(corpus / "catalog.tsv", encoding="utf-8") as catalog:
        rows = [row for row in csv.DictReader(catalog, delimiter="\t") if row["eccodes_values"] == "yes"]
    rows = [row for row in rows if rare.search(row["packings"]) and float(row["max_points"]) < 5e6]
    assert len(rows) > 40
    for row in rows:
        with open(corpus / row["path"], "rb") as file:
            while handle := eccodes.codes_grib_new_from_file(file):
                message = finish(handle)
                if "multi-field" not in row["structure"]:
                    assert_matches_eccodes(message)


def test_jma_rainfall_matches_wgrib2(corpus):
    values = only_field(corpus / "jma/test_grib2.bin").values
    assert (values.size, np.isnan(values).sum(), np.nanmax(values)) == (8_601_600, 6_248_437, 201)
    assert np.nanmean(values, dtype="f8") == pytest.approx(0.162732, abs=1e-6)


def test_a_png_too_wide_for_eccodes(corpus):
    """libpng refuses over a million columns, where the PNG standard allows 2^31 - 1."""
    message = (corpus / "ncep-mrms/large_png.grb2").read_bytes()
    stream, at = b"", message.index(b"IDAT") - 4
    while message[at + 4 : at + 8] == b"IDAT":
        length = int.from_bytes(message[at : at + 4])
        stream, at = stream + message[at + 8 :][:length], at + 12 + length
    row = np.frombuffer(zlib.decompress(stream), "u1")
    # One row of 16-bit pixels, each byte a difference from the pixel before.
    assert row[0] == 1
    integers = row[1:].reshape(-1, 2).cumsum(axis=0, dtype="u1").view(">u2").ravel()
    values = gribzarr.decode(message, mask_sentinels=False)
    assert_array_equal(values[~np.isnan(values)], (integers * 0.01).astype("f4"))
