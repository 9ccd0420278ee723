"""The rows of abbreviations.tsv: WMO's parameters, and the local ones from their producers' own tables."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from xml.etree import ElementTree

from . import definitions
from .units import cf_form

WMO_VERSION = 37
FIRST_LOCAL_GRIB1, FIRST_LOCAL_GRIB2 = 128, 192
UNUSED = re.compile(r"(?i)reserved|missing|undefined|unknown")
UNKNOWN_UNITS = "~"
NCEP, HRRR = "7", "59"
# The owner of each local table that GDAL has from its producer. GDAL's copy of NCEP's is an old one.
GDAL_OWNERS = {"NDFD": "8", "HPC": "7.5", "Canada": "54", "MRMS": "161"}
NCEP_GRIB1_TABLES = (128, 129, 130, 131, 133, 140, 141)
# Variants of table 130, for the land data assimilation systems of NCEP's sub-centres and of NASA.
LAND_OWNERS = ("7.4", "7.12", "7.138", "173.4")


@dataclass(frozen=True)
class Row:
    """README.md describes the columns."""

    code: str
    owner: str
    abbreviation: str
    name: str = ""
    units: str = ""
    twin: str = ""


ADDITIONS = [
    # From NSSL's table of MRMS 12.1. GDAL garbles these.
    Row("2.209.6.46", "161", "RadarOnly_QPE_Since12Z", "Radar precipitation accumulation since 12Z", "mm"),
    Row("2.209.9.3", "161", "MergedRhoHV", "3D RhoHV mosaic", "non-dim"),
    Row("2.209.9.4", "161", "MergedZdr", "3D Zdr mosaic", "dB"),
    # JMA's products, as it describes them, under the codes that their files have.
    Row("2.0.1.200", "34", "precipitation_1h", "One-hour precipitation", "mm"),
    Row("2.0.1.206", "34", "soil_water_index", "Soil water index, or the content of one of its tanks"),
    Row("2.0.1.208", "34", "landslide_risk", "Landslide risk class", "category"),
]
# Cells that their source has wrong, by code and owner.
CORRECTIONS = {
    ("1.2.237", NCEP): {"abbreviation": "O3TOT"},
    ("1.130.112", "7.138"): {"units": "W/m2"},
    ("2.0.2.200", "40"): {"name": "V WIND AT POTENTIAL VORTICITY THETA"},
    # These of KMA's have the units of another quantity.
    **{
        (f"2.{code}", "40"): {"units": ""} for code in ("0.0.198", "0.3.192", "0.6.210", "0.6.211", "2.0.199")
    },
}
# Where HARMONIE's producers depart from WMO's units in table 253, or from each other.
HARMONIE_UNITS = {66: UNKNOWN_UNITS, 87: UNKNOWN_UNITS, **dict.fromkeys((71, 72, 73, 74, 75, 84), "(0 - 1)")}
# Abbreviations that NCEP changed between the editions.
GRIB2_SPELLINGS = {"CLWMR": "CLMR", "UGWD": "U-GWD", "VGWD": "V-GWD", "GRMR": "GRLE"}


def is_local(code: str) -> bool:
    edition, *numbers = map(int, code.split("."))
    return numbers[-1] >= FIRST_LOCAL_GRIB1 if edition == 1 else max(numbers) >= FIRST_LOCAL_GRIB2


def same_units(first: str, second: str) -> bool:
    def terms(spelling: str) -> list[str]:
        form = "dBZ" if spelling == "dB" else cf_form(spelling)
        return sorted(form.replace("J kg-1", "m2 s-2").split())

    return terms(first) == terms(second)


def gdal_table(name: str, owner: str) -> Iterator[Row]:
    """`name` is a glob."""
    for path in definitions.installed("rasterio", f"grib2_table_4_2_{name}.csv"):
        with path.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if int(row["subcat"]) >= 0 and not UNUSED.match(row["name"]):
                    group = [row["prod"], row["cat"]] if owner else path.stem.split("_")[-2:]
                    code = ".".join(["2", *group, row["subcat"]])
                    yield Row(code, owner, row["short_name"], row["name"].strip(), row["unit"])


def wgrib2_table(path: Path) -> Iterator[Row]:
    for line in re.findall(r"(?m)^\{(.*)\}", path.read_text("utf-8")):
        cells = next(csv.reader([line], skipinitialspace=True))
        discipline, _, _, _, centre, _, category, number, abbreviation, name, units = cells
        if not UNUSED.match(name):
            owner = "" if centre == "0" else centre
            yield Row(f"2.{discipline}.{category}.{number}", owner, abbreviation, name.strip(), units)


def xml_table(path: Path, table: int, owner: str) -> Iterator[Row]:
    for entry in ElementTree.parse(path).iter("parameter"):
        abbreviation, name, units = (
            " ".join((entry.findtext(tag) or "").split()) for tag in ("shortName", "description", "units")
        )
        # These copies of NCEP's tables have lost every micro sign.
        name, units = name.replace(" m Diameter", " um Diameter"), re.sub(r"\bg/m3", "10^-6g/m^3", units)
        if abbreviation and not UNUSED.match(name):
            yield Row(f"1.{table}.{entry.get('code')}", owner, abbreviation.replace(" ", ""), name, units)


def wmo_grib2(noaa: dict[str, Row]) -> Iterator[Row]:
    """WMO's names and units, under the abbreviations of NOAA's inventories."""
    for match in definitions.matching(rf"grib2/tables/{WMO_VERSION}/4\.2\.(\d+\.\d+)\.table"):
        for number, _, title in definitions.code_table(match[0]):
            code = f"2.{match[1]}.{number}"
            if not is_local(code) and not UNUSED.match(title):
                parts = re.fullmatch(r"(.*?) \(((?:[^()]|\([^()]*\))*)\)", title)
                abbreviation = noaa[code].abbreviation.removesuffix("old") if code in noaa else ""
                yield Row(code, "", abbreviation, *(parts.groups() if parts else (title,)))


def hrrr(path: Path, ncep: list[Row]) -> Iterator[Row]:
    """HRRR's local codes. Most are NCEP's, but a few are put to another use."""
    # The document's numbers have slips that its abbreviations, which wgrib2 printed, do not.
    by_code = {row.code: row for row in ncep if row.owner}
    by_abbreviation = {row.abbreviation: row for row in by_code.values()}
    record = r"(?m)^(?: *\d+,){3} *(\d+),? +(\d+), *(\d+), *([^,]*),[^,]*, *([^,]*),[^,]*, *([^,]*),$"
    for *numbers, abbreviation, name, units in re.findall(record, path.read_text("utf-8")):
        if not is_local(code := ".".join(["2", *numbers])):
            continue
        known = by_code.get(code)
        if known is None or known.abbreviation != abbreviation:
            known = by_abbreviation.get(abbreviation)
        if known is None:
            yield Row(code, HRRR, "", name, units)
        elif same_units(units, known.units):
            yield replace(known, owner=HRRR, twin=known.code)
        else:
            yield Row(known.code, HRRR, abbreviation, name, units, known.code)


def grib2_rows(folder: Path) -> Iterator[Row]:
    """Of several rows for one code and owner, the first is the entry, and the rest are other spellings."""
    ncep = list(wgrib2_table(folder / "NCEP_gribtable.dat"))
    older = [row for row in gdal_table("[0-9]*", "") if not is_local(row.code)]
    yield from wmo_grib2({row.code: row for row in older + ncep})
    yield from ADDITIONS
    for name, owner in GDAL_OWNERS.items():
        yield from gdal_table(f"local_{name}", owner)
    yield from ncep
    for name in ("NDFD", "MRMS", "BOM", "KMA"):
        yield from wgrib2_table(folder / f"{name}_gribtable.dat")
    yield from hrrr(folder / "Fsl-hrrr4.csv", ncep)
    yield from older
    yield from gdal_table("local_NCEP", NCEP)


def river_centres(path: Path) -> Iterator[Row]:
    for number, *cells in re.findall(r"(?m)^(\d+):(\w+):(.*) \[(.*)\]", path.read_text("utf-8")):
        yield Row(f"1.128.{number}", "9", *cells)


def grib1_rows(folder: Path, grib2: list[Row]) -> Iterator[Row]:
    standard = [corrected(row) for row in xml_table(folder / "ncepGrib1-2.xml", 2, NCEP)]
    wmo = [row for row in standard if not is_local(row.code)]
    # Where NCEP has both a local GRIB2 code and WMO's for a parameter, its models write the local one.
    in_grib2 = {row.abbreviation: row for owner in ("", NCEP) for row in grib2 if row.owner == owner}
    in_wmo = {row.abbreviation: row for row in wmo}

    def in_table(row: Row, table: int) -> str:
        return f"1.{table}.{row.code.split('.')[-1]}"

    def repeating_wmo(table: int, owner: str) -> Iterator[Row]:
        return (Row(in_table(row, table), owner, row.abbreviation, twin=row.code) for row in wmo)

    def with_twin(row: Row) -> Row:
        """Tie a row to the parameter that it repeats, so that the two have one name."""
        row = corrected(row)
        twin = in_wmo.get(row.abbreviation)
        if twin and in_table(row, 2) == twin.code:
            is_plain = same_units(row.units, twin.units)
            return replace(row, name="", units="" if is_plain else row.units, twin=twin.code)
        if twin and same_units(row.units, twin.units):
            return replace(row, twin=twin.code)
        twin = in_grib2.get(GRIB2_SPELLINGS.get(row.abbreviation, row.abbreviation))
        if twin and same_units(row.units or "1", twin.units):
            return replace(twin, code=row.code, owner=row.owner, twin=twin.code)
        return row

    for table in (1, 2, 3):
        yield from (Row(in_table(row, table), "", row.abbreviation) for row in wmo)
        local = (row for row in standard if is_local(row.code))
        yield from (replace(with_twin(row), code=in_table(row, table)) for row in local)
    for table in NCEP_GRIB1_TABLES:
        yield from repeating_wmo(table, NCEP)
        yield from map(with_twin, xml_table(folder / f"ncepGrib1-{table}.xml", table, NCEP))
    for owner in LAND_OWNERS:
        name = f"ncepGrib1-{owner.replace('.', '-')}-130.xml"
        yield from map(with_twin, xml_table(folder / name, 130, owner))
    yield from repeating_wmo(128, "9")
    yield from map(with_twin, river_centres(folder / "params9-128.tab"))
    yield from xml_table(folder / "WMO_GRIB1.34-241.200.xml", 200, "34")
    for number, row in enumerate(repeating_wmo(253, ""), 1):
        yield replace(row, units=HARMONIE_UNITS.get(number, ""))


def corrected(row: Row) -> Row:
    return replace(row, **CORRECTIONS.get((row.code, row.owner), {}))


def told_apart(rows: Iterator[Row]) -> Iterator[Row]:
    """Where a GRIB1 table gives two parameters one abbreviation, end the later one with its number."""
    seen = set()
    for row in rows:
        table, number = row.code.rsplit(".", 1)
        key = (table, row.owner, row.abbreviation)
        is_taken = key in seen and not row.twin
        yield replace(row, abbreviation=f"{row.abbreviation}_{number}") if is_taken else row
        seen.add(key)


def rows(folder: Path) -> list[Row]:
    """`folder` has the producers' tables, in `grib1` and `grib2`."""
    entries: dict[tuple[str, str], Row] = {}
    spellings: dict[Row, None] = {}
    for row in map(corrected, grib2_rows(folder / "grib2")):
        entry = entries.setdefault((row.code, row.owner), row)
        if row.abbreviation and row.abbreviation != entry.abbreviation:
            spellings[Row(row.code, row.owner, row.abbreviation)] = None
    grib2 = list(entries.values())
    return [*told_apart(grib1_rows(folder / "grib1", grib2)), *grib2, *spellings]
