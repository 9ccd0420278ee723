"""Header keys against ecCodes."""

import contextlib
import csv

import eccodes
import grids
import numpy as np
import pytest
from fixtures import command, forecast, message, multi_field, write

import gribzarr

STEPS = {"step", "startStep", "endStep", "stepRange", "stepUnits"}


def eccodes_key(handle, name, like):
    if like is None:
        missing = eccodes.codes_is_missing(handle, name) or eccodes.codes_get(handle, name) == -1e100
        return None if missing else eccodes.codes_get(handle, name)
    if isinstance(like, list):
        return eccodes.codes_get_array(handle, name).tolist()
    return eccodes.codes_get(handle, name, type(like))


def differences(ours, handle):
    """The keys that ecCodes has too, with another value."""
    theirs = {}
    # ecCodes gives a standard name by the code alone, whatever the level, statistic or units.
    ours = {name: value for name, value in ours.items() if name != "cfName"}
    for name, value in ours.items():
        with contextlib.suppress(eccodes.KeyValueNotFoundError):
            theirs[name] = eccodes_key(handle, name, value)
    assert len(theirs) > 0.8 * len(ours) > 30
    like = {name: pytest.approx(it, rel=1e-9) if isinstance(it, float) else it for name, it in ours.items()}
    return {
        name: (ours[name], value) for name, value in theirs.items() if value not in (like[name], "unknown")
    }


GRIDS = [
    "regular_ll_pl",
    "rotated_ll_pl",
    "regular_gg_ml",
    "reduced_gg_pl_32",
    "polar_stereographic_pl",
    "sh_pl",
]


@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("grid", GRIDS)
def test_keys_of_each_grid(grid, edition):
    handle = eccodes.codes_grib_new_from_samples(f"{grid}_grib{edition}")
    assert differences(gribzarr.keys(eccodes.codes_get_message(handle)), handle) == {}
    eccodes.codes_release(handle)


@pytest.mark.parametrize(
    ("grid", "name"),
    [
        ("azimuthal", "standardParallelInDegrees"),
        ("transverse mercator", "DiInMetres"),
        ("rotated", "angleOfRotationInDegrees"),
    ],
)
def test_keys_in_degrees_and_metres(grid, name):
    encoded = grids.message(grids.GRIDS[grid])
    keys = gribzarr.keys(encoded)
    assert name in keys
    assert differences(keys, eccodes.codes_new_from_message(encoded)) == {}


@pytest.mark.parametrize(
    "keys",
    [
        {"packing": "grid_ccsds"},
        {"packing": "grid_complex_spatial_differencing"},
        {"stepType": "accum", "stepRange": "6-30", "paramId": 228228},
        {"indicatorOfUnitOfTimeRange": 0, "forecastTime": 45},
        {"productDefinitionTemplateNumber": 1, "number": 3},
        {"edition": 1, "marsType": "pf", "number": 3, "stepType": "avg", "stepRange": "0-12", "paramId": 130},
    ],
)
def test_keys_of_products_and_packings(keys):
    encoded = message(**keys)
    handle = eccodes.codes_new_from_message(encoded)
    assert differences(gribzarr.keys(encoded), handle) == {}
    eccodes.codes_release(handle)


# Single files that ecCodes reads or words otherwise.
ODDITIES = {
    "dwd/test_uuid.grib2": {"name", "units", "bottomLevel"},
    "ecmwf-ifs/ocean.grib": {"typeOfLevel"},
    # GRIB1 holds the logarithms of wave spectra, and ecCodes gives the units of the spectra themselves.
    "ecmwf-wave/gridType=reduced_ll,shortName=2dfd,packingType=grid_simple_matrix.grib1": {"name", "units"},
    "ecmwf-wave/stream=wave,param=2dfd,direction=1,frequency=1": {"name", "units"},
    "ecmwf-wave/wave_spectra.grib": {"name", "units"},
    "healpix-unstructured/ORCA.grib2": {"typeOfLevel"},
    "ncep-gfs/ncepPredefinedGds.grib1": {"gridType", "numberOfDataPoints", "numberOfPoints"},
    "ncep-gfs/wafsgfs_L_t06z_intdsk60.grib2": {"gridType"},
    "ncep-nam-rap/testData2.grib2": {"scaledValueOfSecondFixedSurface", "bottomLevel"},
    "satellite/MET9_IR108_cosmode_0909210000.grb2": {"cfVarName"},
    # ecCodes adds "above ground" to WMO's geometric height.
    "us-other/200711210135_NCV_CEILING_A.grb2": {"name"},
    "us-other/afwa.grib1": {"iDirectionIncrementInDegrees", "jDirectionIncrementInDegrees"},
}


def is_on_purpose(name, keys):
    """docs/inventory.md lists these."""
    return (
        (name in STEPS | {"stepType"} and (keys["stepType"] != "instant" or keys["edition"] == 1))
        or (name in ("level", "topLevel", "bottomLevel") and isinstance(keys[name], float))
        or (name in ("bitsPerValue", "packingType") and "second_order" in keys["packingType"])
        or (name == "name" and keys["centre"] == "kwbc")
    )


@pytest.mark.filterwarnings("ignore::gribzarr.errors.GribzarrWarning")
def test_keys_of_the_first_field_of_each_real_file(corpus):
    with (corpus / "catalog.tsv").open(encoding="utf-8") as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["eccodes_values"] == "yes"]
    wrong = {}
    for row in rows:
        if row["kind"] != "grib" or row["path"].startswith(("damaged", "inconsistent")):
            continue
        with (corpus / row["path"]).open("rb") as file:
            handle = eccodes.codes_grib_new_from_file(file)
        ours = gribzarr.keys(eccodes.codes_get_message(handle), field=0)
        for name, pair in differences(ours, handle).items():
            if not is_on_purpose(name, ours) and name not in ODDITIES.get(row["path"], ()):
                wrong[row["path"], name] = pair
        eccodes.codes_release(handle)
    assert len(rows) > 300
    assert not wrong, "\n".join(map(str, wrong.items()))


def test_a_shared_message_needs_a_field():
    both = multi_field(message(paramId=131), message(paramId=132))
    assert gribzarr.keys(both, field=1)["shortName"] == "v"
    for field in (None, 2, -1):
        with pytest.raises(gribzarr.UsageError, match="has 2 fields"):
            gribzarr.keys(both, field=field)


def test_an_index_gives_keys_row_for_row(tmp_path):
    index = gribzarr.index(forecast(tmp_path))
    keys, fields = index.keys(["step", "level"], steps="3.."), index.fields(steps="3..")
    assert list(keys.step) == list(fields.step / np.timedelta64(1, "h"))
    assert list(keys.level) == [500, 850] * 4
    assert set(index.keys().packingType) == {"grid_simple"}
    with pytest.raises(gribzarr.UsageError, match="no field has a key 'levle'"):
        index.keys("levle")


def test_ls_prints_all_keys_and_warns_of_one_that_is_nowhere(tmp_path):
    path = write(tmp_path / "field.grib2", message())
    lines = command("ls", path, "--keys").stdout.splitlines()
    assert {"  shortName=t", "  Ni=8", "  scaledValueOfSecondFixedSurface=MISSING"} < set(lines)
    assert 'no field has a key "levle"' in command("ls", path, "--keys", "levle").stderr
