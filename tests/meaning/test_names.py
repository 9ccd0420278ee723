"""Names and units: the built-in tables against ecCodes, and the user's own."""

import random
from pathlib import Path

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import coded, level, message, write

import gribzarr

CONCEPTS = Path(__file__).resolve().parents[2] / "codec" / "tables" / "concepts.tsv"
HEADER = "centre,discipline,category,table,number,name,long_name,units,missing\n"


def opened(folder, *fields, **options):
    return xr.open_dataset(write(folder / "fields.grib", *fields), engine="gribzarr", **options)


def sampled_ids(edition, scope, count):
    rows = (row.split("\t") for row in CONCEPTS.read_text("utf-8").splitlines())
    ids = {row[3].split(".")[0] for row in rows if row[0][0] == str(edition) and row[1] == scope}
    ids = sorted(int(text) for text in ids if text.isdigit())
    return random.Random(edition).sample(ids, min(count, len(ids)))


@pytest.mark.parametrize(
    ("edition", "scope", "keys"),
    [
        (2, "", {"tablesVersion": 32}),
        (2, "", {"tablesVersion": 36}),
        (2, "", {"centre": "lfpw", "tablesVersion": 32}),
        (2, "ecmf", {"tablesVersion": 32}),
        (2, "kwbc", {"centre": "kwbc"}),
        (2, "edzw", {"centre": "edzw"}),
        (2, "tigge", {"productionStatusOfProcessedData": 4}),
        (1, "ecmf", {}),
        (1, "edzw", {"centre": "edzw"}),
        (1, "rjtd", {"centre": "rjtd"}),
    ],
)
def test_names_are_those_of_eccodes(edition, scope, keys):
    blank, compared, wrong = message(edition=edition, **keys), 0, []
    for param_id in sampled_ids(edition, scope, 40):
        handle = eccodes.codes_new_from_message(blank)
        try:
            eccodes.codes_set(handle, "paramId", param_id)
            encoded = eccodes.codes_get_message(handle)
        except eccodes.CodesInternalError:
            continue  # It is a name of another generation.
        finally:
            eccodes.codes_release(handle)
        handle, ours = eccodes.codes_new_from_message(encoded), gribzarr.keys(encoded)
        theirs = {name: eccodes.codes_get(handle, name) for name in ("paramId", "shortName", "cfVarName")}
        eccodes.codes_release(handle)
        # ecCodes gives JMA's table 200 the variables' names of ECMWF's table 200.
        if not theirs["cfVarName"].isidentifier() or theirs["cfVarName"] == "unknown" or scope == "rjtd":
            del theirs["cfVarName"]
        compared += 1
        wrong += [
            (param_id, name, ours[name], value) for name, value in theirs.items() if ours[name] != value
        ]
    assert compared >= 5
    assert wrong == []


def test_full_names_say_the_level_even_at_home(tmp_path):
    fields = [message(typeOfLevel="surface"), message(), message(centre=7, stepType="rms", stepRange="0-6")]
    assert set(opened(tmp_path, *fields)) == {"t", "t_surface", "t_rms"}
    full = {"t_isobaricInhPa", "t_surface", "t_isobaricInhPa_rms"}
    assert set(opened(tmp_path, *fields, full_names=True)) == full


def test_units_and_attributes(tmp_path):
    wind = opened(tmp_path, message(paramId=165)).u10
    assert wind.dims == ("time", "step", "latitude", "longitude")
    assert (wind.units, wind.GRIB_units, wind.standard_name) == ("m s-1", "m s**-1", "eastward_wind")
    assert (wind.GRIB_shortName, wind.GRIB_abbreviation, wind.GRIB_paramId) == ("10u", "UGRD", 165)
    assert wind.GRIB_level == 10


def test_centres_abbreviations_and_then_numbers_name_the_rest(tmp_path):
    codes = [(99, 0, 1, 250), (99, 0, 1, 251), (7, 0, 0, 190)]
    ds = opened(tmp_path, coded(7, 0, 2, 222, **level(103, 10)), *(coded(*it, **level(1)) for it in codes))
    assert set(ds) == {"MAXUW", "p0_1_250_c99", "p0_1_251_c99", "p0_0_190"}
    assert ds.MAXUW.units == "m s-1"
    assert "units" not in ds.p0_1_250_c99.attrs


@pytest.mark.parametrize(
    ("category", "number", "name", "kept"),
    [(10, 0, "MergedReflectivityQCComposite", [-3, -1, 0]), (6, 1, "PrecipRate", [-999, -99, 0])],
)
def test_mrms_codes_differ_by_product(tmp_path, category, number, name, kept):
    field = coded(161, 209, category, number, values=[[-999, -99, -3], [-1, 0, 0]], **level(102, 500))
    values = opened(tmp_path, field)[name].values
    assert np.unique(values[~np.isnan(values)]).tolist() == kept
    assert not opened(tmp_path, field, mask_sentinels=False)[name].isnull().any()


@pytest.mark.parametrize(
    "text",
    [
        HEADER.replace(",", ";").replace("\n", ";Notes\n")
        + "99;0;1;;250;fog;Fog water;kg m-3;0;a, b\n;;;128;130;air",
        HEADER + "99,0,1,,250,fog,Fog water,kg m-3,0\necmf,,,128,130,air,,,\n",
        "\ufeffName, Number ,Table,Category,Discipline,Long Name,Units,Missing\r\n\r\n"
        'air,130,128\r\n"fog",250,,1,0,Fog water,kg m-3,0',
    ],
)
def test_a_users_table_names_and_masks(tmp_path, text):
    table = write(tmp_path / "table.csv", text.encode())
    ds = opened(
        tmp_path, coded(99, 0, 1, 250), message(edition=1, paramId=130), tables=table, variables="fog,air"
    )
    assert (ds.fog.long_name, ds.fog.units, int(ds.fog.isnull().sum())) == ("Fog water", "kg m-3", 1)
    assert (ds.air.long_name, ds.air.units) == ("Temperature", "K")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER.replace("missing", "mising"), "line 1: .mising. is not a column"),
        (HEADER + "99,0,1,,300,fog", "line 2: number is .300."),
        (HEADER + "99,0,1,,250,2 fogs", "line 2: name is .2 fogs."),
        (HEADER + "Reading,0,1,,250,fog", "line 2: centre is .Reading."),
        (HEADER + "99,0,1,,250,fog,Fog, dense,m,", "line 2: "),
    ],
)
def test_a_faulty_table_is_refused_by_line(tmp_path, text, cause):
    with pytest.raises(gribzarr.UsageError, match=f"table.csv: {cause}"):
        opened(tmp_path, message(), tables=write(tmp_path / "table.csv", text.encode()))


def test_an_update_may_add_a_table_but_not_change_a_variable(tmp_path):
    fog, mist = (
        write(tmp_path / name, f"{HEADER}99,0,1,,{number},{name}".encode())
        for name, number in (("fog", 250), ("mist", 251))
    )
    output = tmp_path / "index"
    gribzarr.index(write(tmp_path / "a", coded(99, 0, 1, 250)), output, tables=fog)
    later = write(tmp_path / "b", coded(99, 0, 1, 251), coded(99, 0, 1, 250, generatingProcessIdentifier=7))
    assert set(gribzarr.index(later, output, tables=mist).fields().variable) == {"fog", "mist"}
    write(fog, f"{HEADER}99,0,1,,250,haze".encode())
    with pytest.raises(gribzarr.UsageError, match="change fog"):
        gribzarr.index(later, output, tables=fog)
