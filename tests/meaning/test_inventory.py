"""Inventory lines against NOAA's, the filters, and `gribzarr ls`."""

import datetime
import json
import re

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from fixtures import command, forecast, message, multi_field, ramp, write
from servers import RangeServer

import gribzarr


def ncep(category, number, /, surfaces=((1, 0),), values=0, **keys):
    """A field of NCEP's, on surfaces that are each a type, a scaled value and perhaps a scale factor."""
    code = {"parameterCategory": category, "parameterNumber": number}
    for side, (kind, value, *factor) in zip(("First", "Second"), surfaces, strict=False):
        code[f"typeOf{side}FixedSurface"] = kind
        code[f"scaleFactorOf{side}FixedSurface"] = factor[0] if factor else 0
        code[f"scaledValueOf{side}FixedSurface"] = value
    return message(values, deleteLocalDefinition=1, centre=7, localTablesVersion=1, **keys | code)


def window(kind, steps, **keys):
    return {"stepType": kind, "stepRange": steps, **keys}


def member(kind, number):
    return {"productDefinitionTemplateNumber": 1, "typeOfEnsembleForecast": kind, "number": number}


DUST = {"productDefinitionTemplateNumber": 48, "aerosolType": 62001, "typeOfWavelengthInterval": 255}
FINE = {"typeOfSizeInterval": 0, "scaleFactorOfFirstSize": 7, "scaledValueOfFirstSize": 25}
WET = {"probabilityType": 1, "scaleFactorOfUpperLimit": 3, "scaledValueOfUpperLimit": 254}
# The words are those of published inventories of GFS, GEFS, HRRR, RRFS and NBM.
LINES = {
    "TMP:2 m above ground:6 hour fcst:": ncep(0, 0, [(103, 2)], step=6),
    "TMP:500 mb:anl:": ncep(0, 0, [(100, 50000)]),
    "HGT:0.01 mb:anl:": ncep(3, 5, [(100, 1)]),
    "CLMR:1 hybrid level:anl:": ncep(1, 22, [(105, 1)]),
    "PRMSL:mean sea level:anl:": ncep(3, 1, [(101, 0)]),
    "PRES:PV=2e-06 (Km^2/kg/s) surface:anl:": ncep(3, 0, [(109, 2000, 9)]),
    "TSOIL:0-0.1 m below ground:anl:": ncep(0, 2, [(106, 0), (106, 10, 2)], discipline=2),
    "CAPE:180-0 mb above ground:anl:": ncep(7, 6, [(108, 18000), (108, 0)]),
    "RH:0.44-0.72 sigma layer:anl:": ncep(1, 1, [(104, 44, 2), (104, 72, 2)]),
    "RH:261 K level - 256 K level:anl:": ncep(1, 1, [(20, 261), (20, 256)]),
    "PWAT:entire atmosphere (considered as a single layer):anl:": ncep(1, 3, [(200, 0)]),
    "REFC:entire atmosphere:540 min fcst:": ncep(
        16, 196, [(10, 0)], indicatorOfUnitOfTimeRange=0, forecastTime=540
    ),
    "APCP:surface:6-9 hour acc fcst:": ncep(1, 8, **window("accum", "6-9")),
    "APCP:surface:0-9 hour acc fcst:": ncep(1, 8, **window("accum", "0-9")),
    "APCP:surface:0-1 day acc fcst:": ncep(1, 8, **window("accum", "0-24")),
    "TMAX:2 m above ground:0-0 day max fcst:": ncep(0, 4, [(103, 2)], **window("max", "0")),
    "GUST:surface:anl:ENS=+12": ncep(2, 22, **member(3, 12)),
    "GUST:surface:anl:ENS=low-res ctl": ncep(2, 22, **member(1, 0)),
    "GUST:surface:anl:ens mean": ncep(2, 22, productDefinitionTemplateNumber=2, derivedForecast=0),
    "TMP:surface:anl:90% level": ncep(0, 0, productDefinitionTemplateNumber=6, percentileValue=90),
    "APCP:surface:anl:prob >0.254:prob fcst 0/0": ncep(1, 8, productDefinitionTemplateNumber=5, **WET),
    "MASSDEN:8 m above ground:anl:aerosol=Dust dry:aerosol_size <2.5e-06:": ncep(
        20, 0, [(103, 8)], **DUST, **FINE
    ),
    "var discipline=0 center=7 local_table=1 parmcat=16 parm=201:surface:anl:": ncep(16, 201),
}
OFFSETS = np.cumsum([0, *map(len, LINES.values())])
SIDECAR = [f"{at + 1}:{OFFSETS[at]}:d=2026010100:{words}" for at, words in enumerate(LINES)]


@pytest.fixture(scope="module")
def medley(tmp_path_factory):
    return write(tmp_path_factory.mktemp("medley") / "medley.grib2", *LINES.values())


def test_lines_are_worded_as_noaas(medley):
    assert command("ls", medley).stdout.splitlines() == SIDECAR


@pytest.mark.filterwarnings("ignore::gribzarr.errors.GribzarrWarning")
@pytest.mark.parametrize(
    ("grib", "sidecar"),
    [
        (
            "ncep-wave/gfswave.t18z.atlocn.0p16.f001.grib2",
            "ncep-wave/gfswave.t18z.atlocn.0p16.f001.grib2.idx",
        ),
        ("damaged/4_gfs.t00z.pgrb2.1p00.f000.txt.sample", "damaged/GFS100_20260724.inv"),
        ("damaged/6_geavg.t00z.pgrb2a.0p50.f000.txt.sample", "damaged/GEFS_f000.inv"),
    ],
)
def test_lines_equal_published_ones(corpus, grib, sidecar):
    ours = list(gribzarr.index(corpus / grib).fields().inventory)
    # A verbose inventory adds each parameter's name and units.
    published = re.sub(r"(:d=\d+:\S+) [^:]*\]:", r"\1:", (corpus / sidecar).read_text()).splitlines()
    assert ours == published[: max(len(ours), 5)]


def test_grib1_and_shared_messages(tmp_path):
    first = message(edition=1, typeOfLevel="surface", level=0, paramId=167)
    index = gribzarr.index(
        write(tmp_path / "both.grib", first, multi_field(message(paramId=131), message(paramId=132)))
    )
    assert list(index.fields().inventory) == [
        "1:0:d=2026010100:TMP:2 m above ground:anl:",
        f"2.1:{len(first)}:d=2026010100:UGRD:500 mb:anl:",
        f"2.2:{len(first)}:d=2026010100:VGRD:500 mb:anl:",
    ]
    assert list(index.fields(levels="2m").variable) == ["t2m"]


CHOICES = [
    ({"variables": "t2m"}, [1]),
    ({"variables": ["2T", "hgt"]}, [1, 3]),
    ({"variables": "167 prmsl"}, [1, 5]),
    ({"variables": "TMP"}, [1, 2, 20]),
    ({"variables": "t"}, [1, 2, 20]),
    ({"variables": "tp"}, [13, 14, 15, 21]),
    ({"variables": "tp_total"}, [14, 15]),
    ({"variables": "tp_3h,t_percentile"}, [13, 20]),
    ({"variables": "p0_16_201_c7"}, [23]),
    ({"levels": 500}, [2]),
    ({"levels": "1 Pa; 2m"}, [1, 3, 16]),
    ({"levels": ["0-10cm", "Mean Sea Level"]}, [5, 7]),
    ({"levels": "hybrid,pl"}, [2, 3, 4]),
    ({"levels": "0..200 hPa"}, [3, 8]),
    ({"steps": [datetime.timedelta(days=1), np.timedelta64(6, "h")]}, [1, 15]),
    ({"steps": pd.Timedelta("9h")}, [12, 13, 14]),
    ({"steps": slice(6, None, 6)}, [1, 15]),
    ({"members": "1..20"}, [17]),
    ({"members": "control"}, [18]),
    ({"match": ":(TMP|TMAX):2 m"}, [1, 16]),
    ({"match": "acc fcst", "steps": "f009"}, [13, 14]),
    ({"match": re.compile(r"ens mean$")}, [19]),
    ({"match": re.compile(r"ENS MEAN$", re.IGNORECASE)}, [19]),
    ({"steps": xr.DataArray(np.array([6, 24], "m8[h]").astype("m8[s]"))}, [1, 15]),
]


@pytest.mark.parametrize(("filters", "numbers"), CHOICES)
def test_filters_choose_alike_when_indexing_and_after(medley, filters, numbers):
    assert list(gribzarr.index(medley).fields(**filters).message) == numbers
    assert list(gribzarr.index(medley, **filters).fields().message) == numbers


def test_entire_atmosphere_takes_both_of_its_codes(tmp_path):
    path = write(tmp_path / "a", ncep(1, 3, [(200, 0)]), ncep(6, 1, [(10, 0)]), ncep(0, 0))
    assert list(gribzarr.index(path, levels="entire atmosphere").fields().message) == [1, 2]


def test_a_variable_keeps_the_full_name_that_chose_it(tmp_path):
    path = write(tmp_path / "a", ncep(0, 0), ncep(0, 0, [(100, 50000)]))
    assert list(xr.open_dataset(path, engine="gribzarr", variables="t_surface")) == ["t_surface"]


def test_a_sidecar_hides_no_wanted_field(medley):
    # NOAA's older inventories spell some parameters otherwise.
    write(medley.with_suffix(".grib2.idx"), "\n".join([*SIDECAR, ""]).replace("CLMR", "CLWMR").encode())
    with RangeServer(medley.parent) as server:
        for filters, numbers in [*CHOICES, ({"match": "CLMR"}, [4]), ({"variables": "CLMR"}, [4])]:
            index = gribzarr.index(f"{server.url}/{medley.name}", **filters)
            assert list(index.fields().message) == numbers, filters


@pytest.mark.parametrize(
    ("times", "hours"),
    [
        ("2026-01-01", [0, 6]),
        ("2026010106", [6]),
        ("06Z", [6, 30]),
        ("2026-01-01T06..", [6, 30]),
        ("2026/01/02", [30]),
        (datetime.datetime(2026, 1, 1), [0]),
        (np.datetime64("2026-01-01T06", "ns"), [6]),
        (pd.Timestamp("2026-01-01 07:00+01:00"), [6]),
        (slice("2025", datetime.date(2026, 1, 1)), [0, 6]),
    ],
)
def test_times(tmp_path, times, hours):
    index = gribzarr.index(forecast(tmp_path, runs=(0, 6, 30), steps=[0], levels=[500]))
    assert list((index.fields(times=times).time - pd.Timestamp("2026")) / pd.Timedelta("1h")) == hours


def test_no_passing_field_is_an_empty_table(tmp_path):
    index = gribzarr.index(forecast(tmp_path))
    with pytest.warns(gribzarr.GribzarrWarning, match='"2025-12" in times; the nearest is "2026-01-01T00'):
        assert index.fields(times="2025-12").empty
    with pytest.warns(
        gribzarr.GribzarrWarning, match='the nearest is "6h". no field matches "10", "11" either'
    ):
        assert set(index.fields(steps=[0, *range(7, 12)]).step) == {pd.Timedelta(0)}


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        (["--times", "01/02/2026"], 2, "year first"),
        (["--match", "TMP("], 2, "not a regular expression"),
        (["--steps", "0:48:12"], 2, "is not a step"),
        (["--levels", "7"], 1, "no field passes"),
    ],
)
def test_ls_says_what_is_wrong(medley, flags, status, cause):
    done = command("ls", medley, *flags, check=False)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr


def test_ls_gives_statistics_and_keys(tmp_path):
    values = ramp(280)
    values[0, :3] = np.nan
    path = write(tmp_path / "field.grib2", message(values), message(np.full((2, 2), np.nan), level=850))
    lines = command("ls", path, "--stats", "--keys", "shortName,LEVEL,J").stdout.splitlines()
    low, mean, high = np.nanmin(values), np.nanmean(values), np.nanmax(values)
    statistics = f"ndata=40:undef=3:mean={mean:g}:min={low:g}:max={high:g}"
    assert lines[0] == f"1:0:d=2026010100:TMP:500 mb:anl:{statistics}:shortName=t:LEVEL=500:J=not_found"

    first, second = json.loads(command("ls", path, "--json", "--stats", "--keys").stdout)
    assert first["stats"] == {
        "points": 40,
        "missing": 3,
        "mean": pytest.approx(mean),
        "min": low,
        "max": high,
    }
    assert second["stats"] == {"points": 4, "missing": 4, "mean": None, "min": None, "max": None}
    assert first["keys"] == gribzarr.keys(message(values))
    assert (first["variable"], first["time"], first["source"]) == ("t", "2026-01-01T00:00:00", str(path))


def test_ls_names_the_files_of_an_index(tmp_path):
    gribzarr.index(forecast(tmp_path / "runs"), tmp_path / "runs.gribzarr")
    done = command("ls", tmp_path / "runs.gribzarr", "--levels", "500", "--steps", "3")
    assert done.stdout.splitlines() == [
        f"{tmp_path}/runs/t{run}.f003.grib2:1:0:d=20260101{run}:TMP:500 mb:3 hour fcst:"
        for run in ("00", "06")
    ]
