"""What parameters mean: against their producers' tables, CF's standard names and UDUNITS."""

import importlib.util
import itertools
import random
import re
from pathlib import Path
from xml.etree import ElementTree

import eccodes
import numpy as np
import pytest
import xarray as xr
from fixtures import message, write
from servers import RangeServer

import gribzarr

TABLES = Path(__file__).resolve().parents[2] / "codec" / "tables"
SURFACE1 = {"indicatorOfTypeOfLevel": 1, "level": 0}
AT_2M1 = {"indicatorOfTypeOfLevel": 105, "level": 2}
ACCUMULATED1 = {"timeRangeIndicator": 4, "P2": 3}
MEAN, ACCUMULATION, DEVIATION, VARIANCE, RATIO = 0, 1, 6, 7, 9


def grib1(centre, table, number, sub_centre=0, **keys):
    code = {"centre": centre, "subCentre": sub_centre, "table2Version": table, "indicatorOfParameter": number}
    return message(edition=1, deleteLocalDefinition=1, **code, **keys)


def grib2(centre, discipline, category, number, statistic=None, **keys):
    code = {"discipline": discipline, "parameterCategory": category, "parameterNumber": number}
    if statistic is not None:
        keys |= {
            "productDefinitionTemplateNumber": 8,
            "typeOfStatisticalProcessing": statistic,
            "stepRange": "0-3",
        }
    return message(deleteLocalDefinition=1, centre=centre, **code, **keys)


@pytest.fixture
def opened(tmp_path):
    numbers = itertools.count()

    def opened(*fields, **options):
        path = write(tmp_path / f"{next(numbers)}.grib", *fields)
        return xr.open_dataset(path, engine="gribzarr", **options)

    return opened


@pytest.fixture
def only(opened):
    """The attributes of a field's variable."""

    def only(field, **options):
        (variable,) = opened(field, **options).values()
        return variable.attrs

    return only


def rows(name):
    return [[*line.split("\t"), *[""] * 6] for line in (TABLES / name).read_text("utf-8").splitlines()]


@pytest.fixture(scope="module")
def unit():
    return pytest.importorskip("cf_units").Unit


@pytest.fixture(scope="module")
def canonical_units():
    """Of each current name in CF's table, as the IOOS compliance checker ships it."""
    checker = importlib.util.find_spec("compliance_checker") or pytest.skip("no compliance-checker")
    table = ElementTree.parse(Path(checker.origin).with_name("data") / "cf-standard-name-table.xml")
    return {entry.get("id"): entry.findtext("canonical_units") for entry in table.iter("entry")}


# Local codes.


@pytest.mark.parametrize("centre", [0, 8, 9, 34, 38, 52, 57, 58, 60, 74, 85, 161, 255])
def test_a_centre_has_numbers_for_the_local_codes_of_others(only, centre):
    # NCEP's, ECMWF's in both its forms, one that GDAL lists as WMO's, and MRMS's.
    codes = [(0, 16, 196), (0, 1, 199), (192, 128, 167), (0, 7, 197)] + [(209, 6, 1)] * (centre != 161)
    for code in codes:
        attributes = only(grib2(centre, *code, localTablesVersion=1))
        assert attributes["GRIB_cfVarName"] == "p{}_{}_{}_c{}".format(*code, centre)
        assert not {"units", "GRIB_name", "GRIB_abbreviation"} & set(attributes)
    for table, number in [(128, 167), (2, 157), (131, 7), (201, 11)]:
        assert only(grib1(centre, table, number))["GRIB_cfVarName"] == f"p{table}_{number}_c{centre}"


def test_ncep_does_not_borrow_from_ndfd_or_ecmwf(only):
    assert only(grib2(7, 0, 192, 192))["GRIB_cfVarName"] == "p0_192_192_c7"
    assert only(grib2(7, 0, 1, 200, localTablesVersion=1))["GRIB_cfVarName"] == "PEVPR"
    assert only(grib1(7, 128, 141))["GRIB_abbreviation"] == "CO3"


def test_only_mrms_has_its_no_data_codes(opened):
    (field,) = opened(grib2(99, 209, 6, 1, values=[[-3, -1], [0, 1]])).values()
    assert field.notnull().all()


@pytest.mark.parametrize(("centre", "number", "name"), [(7, 167, "t2m"), (74, 167, "t2m"), (7, 141, "sd")])
def test_ecmwf_as_sub_centre_lends_its_tables(only, centre, number, name):
    assert only(grib1(centre, 128, number, 98, **SURFACE1))["GRIB_cfVarName"] == name


def test_no_table_row_has_a_local_code_and_no_owner():
    def is_local(code):
        edition, *numbers = map(int, code.split("."))
        return max(numbers) >= 192 if edition == 2 else 128 <= numbers[1] < 255 or numbers[0] not in (1, 2, 3)

    unowned = {row[0] for name in ("concepts.tsv", "abbreviations.tsv") for row in rows(name) if not row[1]}
    # Table 253 is that of all who run HARMONIE, and 255 is "missing" everywhere.
    assert set(filter(is_local, unowned)) == {f"1.253.{number}" for number in range(1, 128)} | {"1.128.255"}


# The expected words and units are from Office Note 388 and each producer's documents.
@pytest.mark.parametrize(
    ("code", "keys", "name", "words", "units"),
    [
        ((7, 131, 7, 15), {}, "gh", "geopotential height", "m"),
        ((7, 131, 11, 15), AT_2M1, "t2m", "temperature", "K"),
        ((7, 131, 242, 15), {}, "WVUFLX", "water vapor zonal flux", "kg m-1"),
        ((7, 2, 157), {}, "cape", "convective available", "J kg-1"),
        ((7, 3, 221), {}, "HPBL", "boundary layer height", "m"),
        ((7, 129, 200), {}, "duvb", "uv-b", "W m-2"),
        ((7, 129, 212), {}, "refc", "reflectivity", "dBZ"),
        ((7, 141, 200), {}, "ASO4", "sulfate", "ug m-3"),
        ((7, 130, 153, 12), {}, "CONVAPCP", "convective precipitation", "kg m-2"),
        ((7, 130, 101, 4), {}, "PAR", "photosynthetically", "W m-2"),
        ((7, 130, 87, 4), {}, "vegrea", "vegetation", "1"),
        ((173, 130, 57, 4), {}, "e", "evaporation", "kg m-2 s-1"),
        ((9, 128, 237, 152), {}, "QPE01", "precip estimate", "kg m-2"),
        ((9, 128, 191, 152), SURFACE1, "tp", "total precipitation", "kg m-2"),
        ((34, 200, 61, 241), SURFACE1, "tpratsfc", "total precipitation", "mm day-1"),
        ((99, 253, 33), {}, "u", "u component", "m s-1"),
        ((94, 253, 11), AT_2M1, "t2m", "temperature", "K"),
        ((99, 253, 73), {}, "lcc", "low cloud", "1"),
        ((99, 253, 111), ACCUMULATED1, "nswrs", "net short", "J m-2"),
        # ecCodes gives these of WMO's codes the meaning or the units of ECMWF's nearest parameter.
        ((54, 2, 65), {}, "sdwe", "accumulated snow depth", "kg m-2"),
        ((54, 2, 10), {}, "tco3", "ozone", "DU"),
        ((54, 2, 57), {}, "e", "evaporation", "kg m-2"),
        ((54, 2, 86), {}, "sm", "soil moisture", "kg m-2"),
        ((54, 2, 90), {}, "ro", "runoff", "kg m-2"),
        ((54, 2, 40), {}, "wz", "vertical velocity", "m s-1"),
    ],
)
def test_grib1_parameters_are_their_producers(only, code, keys, name, words, units):
    attributes = only(grib1(*code, **keys))
    assert attributes["GRIB_cfVarName"] == name
    assert words in attributes["long_name"].lower()
    assert attributes["units"] == units


@pytest.mark.parametrize(
    ("code", "keys", "words", "units"),
    [
        ((7, 0, 2, 220), {}, "upward vertical velocity", "m s-1"),
        ((7, 0, 4, 193), {}, "upward short-wave", "W m-2"),
        ((7, 0, 16, 196), {}, "composite reflectivity", "dBZ"),
        ((7, 0, 4, 199), {"generatingProcessIdentifier": 98}, "cloud forcing", "W m-2"),
        ((7, 0, 4, 199), {"generatingProcessIdentifier": 83}, "fire radiative power", "MW"),
        ((59, 0, 16, 201), {}, "vertically-integrated liquid", "kg m-2"),
        ((8, 0, 0, 193), {}, "apparent temperature", "K"),
        ((1, 0, 4, 203), {}, "shortwave direct", "W m-2"),
        ((40, 0, 4, 192), {}, "net down surface sw", "W m-2"),
        ((40, 0, 2, 197), {}, "50 metre wind", "m s-1"),
        ((34, 0, 1, 200), {}, "one-hour precipitation", "mm"),
    ],
)
def test_grib2_parameters_are_their_producers(only, code, keys, words, units):
    attributes = only(grib2(*code, **keys))
    assert words in attributes["long_name"].lower()
    assert attributes["units"] == units


def test_two_of_wmos_parameters_do_not_share_a_name(only):
    fields = [grib1(54, 2, 36), grib1(54, 2, 55), grib2(54, 0, 6, 8), grib2(54, 0, 6, 12)]
    fields += [grib2(7, 0, 0, 4), grib2(98, 10, 0, 23), grib2(7, 0, 19, 217, localTablesVersion=1)]
    fields.append(message(tablesVersion=34, paramId=262018))
    names = ["vp", "vapp", "cdct", "cdctop", "tmax", "tmax_wave", "sipd", "sipd_pond"]
    assert [only(field)["GRIB_cfVarName"] for field in fields] == names


def test_a_height_is_above_ground_only_where_wmo_says_so(only):
    fields = [grib1(54, 2, 8), grib2(54, 0, 3, 6), grib2(54, 0, 3, 34, tablesVersion=33)]
    assert ["above ground" in only(field)["GRIB_name"] for field in fields] == [False, False, True]


def test_ecmwfs_grib1_wave_spectra_are_logarithms(corpus):
    spectra = xr.open_dataset(corpus / "ecmwf-wave/wave_spectra.grib", engine="gribzarr").d2fd
    assert spectra.min() < 0
    assert spectra.units == "lg(re 1 m2 s rad-1)"


def test_hrrr_has_the_same_names_from_its_laboratory(only):
    assert only(grib2(59, 0, 16, 196))["GRIB_cfVarName"] == "refc"


@pytest.mark.parametrize(
    ("abbreviation", "number", "code"),
    [
        ("APCP", 61, (0, 1, 8)),
        ("CAPE", 157, (0, 7, 6)),
        ("HPBL", 221, (0, 3, 196)),
        ("WEASD", 65, (0, 1, 13)),
    ],
)
def test_an_abbreviation_finds_both_editions_in_one_variable(opened, abbreviation, number, code):
    old = grib1(7, 2, number, **SURFACE1)
    new = grib2(7, *code, typeOfLevel="surface", dataTime=600)
    (variable,) = opened(old, new, grib1(7, 2, 11), variables=abbreviation).values()
    assert variable.sizes["time"] == 2


def test_the_values_of_real_files_show_that_ecmwfs_meanings_are_not_theirs(corpus):
    """ecCodes reads Meteo-France's 128.121 as a temperature, and NCEP's 130.222 as a wind."""

    def values(path, code):
        with (corpus / path).open("rb") as file:
            while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
                keys = ("table2Version", "indicatorOfParameter", "units")
                *own, units = (eccodes.codes_get(handle, key) for key in keys)
                found = eccodes.codes_get_values(handle) if tuple(own) == code else None
                eccodes.codes_release(handle)
                if found is not None:
                    return units, found
        raise LookupError(code)

    units, found = values("second-order/lfpw.grib1", (128, 121))
    assert units == "K"
    assert found.min() < -1e6
    units, found = values("ncep-cfs/flxf2006040100.grb", (130, 222))
    assert units == "m s**-1"
    assert set(np.unique(found)) - {9999} == set(range(1, 10))
    # ecCodes reads WMO's code 65 as snowfall. Ten tonnes on a square metre are snow on the ground.
    assert values("ncep-cfs/flxf2006040100.grb", (2, 65))[1].max() > 1e4
    assert values("second-order/lfpw.grib1", (1, 65))[1].max() > 1e4


# Units.


@pytest.mark.parametrize(
    ("code", "statistic", "units"),
    [
        ((74, 0, 1, 7), ACCUMULATION, "kg m-2"),
        ((74, 0, 1, 7), MEAN, "kg m-2 s-1"),
        ((74, 0, 1, 52), ACCUMULATION, "kg m-2"),
        ((74, 0, 1, 8), ACCUMULATION, "kg m-2"),
        ((74, 0, 1, 57), ACCUMULATION, "m"),
        ((74, 0, 4, 3), ACCUMULATION, "J m-2"),
        ((74, 0, 2, 17), ACCUMULATION, "N m-2 s"),
        ((7, 0, 4, 192), ACCUMULATION, "J m-2"),
        # ecCodes' rows for these accumulations have the units of the flux.
        ((80, 0, 1, 52), ACCUMULATION, "kg m-2"),
        ((78, 0, 4, 9), ACCUMULATION, "J m-2"),
        ((74, 0, 0, 0), VARIANCE, "K2"),
        ((74, 0, 2, 2), VARIANCE, "m2 s-2"),
        ((74, 0, 0, 0), DEVIATION, "K"),
        ((74, 0, 0, 0), RATIO, "1"),
    ],
)
def test_units_follow_the_statistic(only, code, statistic, units):
    assert only(grib2(*code, statistic, typeOfLevel="surface"))["units"] == units


def test_units_follow_nested_statistics(only):
    nested = {"numberOfTimeRanges": 2, "typeOfStatisticalProcessing": [VARIANCE, ACCUMULATION]}
    field = grib2(74, 0, 1, 7, productDefinitionTemplateNumber=8, **nested)
    assert only(field)["units"] == "kg2 m-4"


def test_a_threshold_has_the_units_of_the_statistic(opened):
    limit = {"probabilityType": 1, "scaleFactorOfUpperLimit": 0, "scaledValueOfUpperLimit": 10}
    keys = {"productDefinitionTemplateNumber": 9, "typeOfStatisticalProcessing": ACCUMULATION}
    ds = opened(grib2(74, 0, 1, 7, **keys, **limit))
    (threshold,) = (ds[name] for name in ds.dims if "threshold" in name)
    assert threshold.units == "kg m-2"


def test_ecmwfs_accumulated_tendencies_are_not_integrated_again(only):
    assert only(grib1(98, 162, 112, **ACCUMULATED1))["units"] == "m s-1"


@pytest.mark.parametrize(
    ("spelling", "form"),
    [("ms-1", "m s-1"), ("m/S", "m s-1"), ("C", "degC"), ("kg (kg s**-1)**-1", "kg kg-1 s-1")],
)
def test_spellings_that_udunits_would_misread(spelling, form):
    assert [spelling, form] in [row[:2] for row in rows("units.tsv")]


def test_udunits_reads_all_units_under_every_statistic(tmp_path, opened, unit):
    spellings = list({form: spelling for spelling, form, *_ in rows("units.tsv")}.values())
    codes = [(0, 200 + at // 200, at % 200) for at in range(len(spellings))]
    lines = [f'0,{c},{n},v{c}_{n},"{spelling}"' for (_, c, n), spelling in zip(codes, spellings, strict=True)]
    table = write(
        tmp_path / "table.csv", "\n".join(["discipline,category,number,name,units", *lines]).encode()
    )
    for statistic in (None, ACCUMULATION, VARIANCE):
        blank = grib2(99, 0, 200, 0, statistic)
        at = blank.index(bytes([200, 0]), blank.index(b"\0\0\0\x3a\4" if statistic else b"\0\0\0\x22\4"))
        fields = (blank[:at] + bytes(code[1:]) + blank[at + 2 :] for code in codes)
        found = [variable.attrs.get("units") for variable in opened(*fields, tables=table).values()]
        assert len(found) == len(spellings) > 150
        assert found.count(None) < 6
        assert not any(unit(units).is_unknown() for units in filter(None, found))
    assert not any(unit(row[2]).is_unknown() for row in rows("surfaces.tsv") if row[2])


def test_a_users_units_are_kept_and_follow_the_statistic(tmp_path, only):
    text = "discipline,category,number,name,units\n0,1,250,drip,kg/m^2/s\n0,1,251,fog,furlong"
    table = write(tmp_path / "table.csv", text.encode())
    assert only(grib2(99, 0, 1, 250, ACCUMULATION), tables=table)["units"] == "kg m-2"
    assert only(grib2(99, 0, 1, 251), tables=table)["units"] == "furlong"


# Standard names.


def test_every_standard_name_is_cfs_and_fits_its_units(unit, canonical_units):
    forms = {spelling: form for spelling, form, *_ in rows("units.tsv")}
    named = {(row[4], forms[row[3]]) for row in rows("parameters.tsv") if row[4]}
    named.add(("surface_temperature", "K"))
    assert len(named) > 100
    assert {name for name, _ in named} - set(canonical_units) == set()
    assert [pair for pair in named if not unit(pair[1]).is_convertible(canonical_units[pair[0]])] == []


def test_no_standard_name_makes_a_downward_flux_upward():
    """ECMWF's fluxes are all positive downwards, and WMO leaves the sign to the producer."""
    fluxes = [row[4] for row in rows("parameters.tsv") if re.search("flux|evaporation", row[4])]
    assert len(fluxes) > 5
    assert [name for name in fluxes if "down" not in name] == []


@pytest.mark.parametrize(
    ("field", "name"),
    [
        (lambda: grib1(98, 128, 146, **SURFACE1), "integral_wrt_time_of_surface_downward_sensible_heat_flux"),
        (lambda: grib1(98, 128, 179, **SURFACE1), None),
        (lambda: grib1(98, 128, 167, **SURFACE1), "air_temperature"),
        (lambda: grib1(7, 2, 66, **SURFACE1), "surface_snow_thickness"),
        (lambda: grib1(7, 2, 63, **SURFACE1, **ACCUMULATED1), "convective_precipitation_amount"),
        (lambda: grib1(7, 2, 10), None),
        (lambda: grib1(7, 2, 11, **SURFACE1), "surface_temperature"),
        (lambda: grib2(8, 0, 0, 0, typeOfLevel="surface"), "air_temperature"),
        (lambda: grib1(7, 2, 11, indicatorOfTypeOfLevel=111, level=300), None),
        (lambda: grib1(7, 2, 11, timeRangeIndicator=3, P2=3), "air_temperature"),
        (lambda: grib1(7, 2, 11, timeRangeIndicator=5, P2=3), None),
        (lambda: grib1(7, 2, 33, **ACCUMULATED1), None),
        (lambda: grib2(74, 0, 0, 0, VARIANCE), None),
        (lambda: grib2(7, 0, 0, 11, ACCUMULATION, typeOfLevel="surface"), None),
        (lambda: grib2(7, 0, 19, 1, typeOfLevel="surface"), "surface_albedo"),
        (lambda: grib2(7, 0, 19, 1, typeOfLevel="nominalTop"), None),
    ],
)
def test_a_standard_name_fits_the_field_or_is_absent(only, field, name):
    assert only(field()).get("standard_name") == name


# Sidecars.


def test_a_filter_by_sidecar_finds_a_field_under_any_spelling(tmp_path):
    """Each line has the word that some version of wgrib2 prints."""
    cases = [
        ((7, 0, 15, 3), "VIL", "veril"),
        ((7, 0, 15, 3), "VERIL", "VIL"),
        ((7, 0, 1, 197), "MCONV", "MDIV"),
        ((7, 0, 6, 18), "TCOLWold", "TCOLW"),
        ((8, 0, 0, 193), "APPT", "ApparentT"),
        ((40, 0, 2, 197), "50MU", "p50MU"),
        ((60, 0, 16, 196), "REFC", "p0_16_196_c60"),
    ]
    first = message()
    with RangeServer(tmp_path) as server:
        for at, (code, word, wanted) in enumerate(cases):
            write(tmp_path / f"{at}.grib2", first, grib2(*code))
            lines = f"1:0:d=2026010100:TMP:500 mb:anl:\n2:{len(first)}:d=2026010100:{word}:500 mb:anl:\n"
            write(tmp_path / f"{at}.grib2.idx", lines.encode())
            assert len(gribzarr.index(f"{server.url}/{at}.grib2", variables=wanted).fields()) == 1, word


def test_a_filter_by_sidecar_keeps_what_a_scan_keeps(tmp_path):
    """For a sample of all GRIB2 codes, each under one of its spellings, and asked for by its name."""
    listed = [row for row in rows("abbreviations.tsv") if row[0][0] == "2" and row[2] and "." not in row[1]]
    sample = {row[0]: row for row in random.Random(1).sample(listed, 120)}.values()
    fields = [grib2(int(owner or 7), *map(int, code.split(".")[1:])) for code, owner, *_ in sample]
    offsets = itertools.accumulate(map(len, fields), initial=0)
    lines = (f"{at}:{next(offsets)}:d=2026010100:{row[2]}:500 mb:anl:\n" for at, row in enumerate(sample, 1))
    path = write(tmp_path / "a.grib2", *fields)
    write(tmp_path / "a.grib2.idx", "".join(lines).encode())
    wanted = [gribzarr.keys(field)["cfVarName"] for field in fields[::2]]
    with RangeServer(tmp_path) as server:
        remote, local = (
            gribzarr.index(it, variables=wanted).fields() for it in (f"{server.url}/a.grib2", path)
        )
    assert len(local) >= len(wanted)
    assert list(remote.offset) == list(local.offset)
