"""Abbreviations of parameters by their codes alone, and words for the entries of code tables."""

import csv
import re
from collections.abc import Iterator

from . import concepts, definitions

WMO_VERSION = 37
FIRST_LOCAL_CODE = 192
UNUSED = re.compile(r"(?i)reserved|missing|undefined|unknown")
CONCEPT_WORDS = [
    ("grid", "grib2/section.3.def", "gridDefinitionTemplateNumber"),
    ("packing", "grib2/section.5.def", "dataRepresentationTemplateNumber"),
    ("gds", "grib1/section.4.def", "dataRepresentationType"),
]
# WMO parameters whose abbreviation in NOAA's inventories GDAL lacks or has in an older form.
NOAA_SPELLINGS = {
    "2.0.1.22": "CLMR",
    "2.0.1.38": "MDIV",
    "2.0.1.87": "STRPRATE",
    "2.0.6.12": "CDCTOP",
    "2.1.0.9": "GWLOWS",
    "2.2.0.22": "SOIL_M",
    "2.2.4.2": "HINDEX",
    "2.2.4.5": "FWINX",
    "2.10.2.8": "ICETMP",
}
# Rows that GDAL garbles or lacks, from NCEP's table 4.2 and NSSL's table of MRMS 12.1.
LOCAL_CORRECTIONS = {
    "2.0.7.204@NCEP": ("EFHL", "Effective storm relative helicity", "m2 s-2"),
    "2.0.7.205@NCEP": ("ESP", "Enhanced stretching potential", "Numeric"),
    "2.0.7.206@NCEP": ("CANGLE", "Critical angle", "degree"),
    "2.2.0.231@NCEP": ("VEGMIN", "Seasonally minimum green vegetation fraction", "%"),
    "2.2.0.232@NCEP": ("VEGMAX", "Seasonally maximum green vegetation fraction", "%"),
    "2.209.6.46@MRMS": ("RadarOnly_QPE_Since12Z", "Radar precipitation accumulation since 12Z", "mm"),
    "2.209.9.3@MRMS": ("MergedRhoHV", "3D RhoHV mosaic", "non-dim"),
    "2.209.9.4@MRMS": ("MergedZdr", "3D Zdr mosaic", "dB"),
}


def gdal_rows(pattern: str) -> Iterator[tuple[str, dict[str, str]]]:
    for path in definitions.installed("rasterio", f"grib2_table_4_2_{pattern}.csv"):
        with path.open(encoding="utf-8") as file:
            for row in csv.DictReader(file):
                if "subcat" in row and int(row["subcat"]) >= 0 and not UNUSED.match(row["name"]):
                    yield path.stem.removeprefix("grib2_table_4_2_"), row


def name_and_units(title: str) -> tuple[str, str]:
    match = re.fullmatch(r"(.*?) \(((?:[^()]|\([^()]*\))*)\)", title)
    return (match[1], match[2]) if match else (title, "")


def abbreviations() -> Iterator[tuple[str, ...]]:
    """Code (with `@table` if local), abbreviation, name and units."""
    wmo: dict[str, tuple[str, ...]] = {}
    for match in definitions.matching(rf"grib2/tables/{WMO_VERSION}/4\.2\.(\d+\.\d+)\.table"):
        for number, _, title in definitions.code_table(match[0]):
            if int(number) < FIRST_LOCAL_CODE and not UNUSED.match(title):
                wmo[f"2.{match[1]}.{number}"] = ("", *name_and_units(title))
    for table, row in gdal_rows("[0-9]*"):
        code = f"2.{table.replace('_', '.')}.{row['subcat']}"
        wmo[code] = (row["short_name"], *wmo.get(code, ("", row["name"], row["unit"]))[1:])
    yield from ((code, NOAA_SPELLINGS.get(code, cells[0]), *cells[1:]) for code, cells in wmo.items())

    for table, row in gdal_rows("local_*"):
        code = f"2.{row['prod']}.{row['cat']}.{row['subcat']}@{table.removeprefix('local_')}"
        if code not in LOCAL_CORRECTIONS:
            yield code, row["short_name"], row["name"].strip(), row["unit"]
    yield from ((code, *cells) for code, cells in LOCAL_CORRECTIONS.items())


def words() -> Iterator[tuple[str, ...]]:
    """`table.code`, abbreviation and title."""
    tables = {
        "centre": "common/c-11.table",
        "class": "mars/class.table",
        "type": "mars/type.table",
        "stream": "mars/stream.table",
        "constituent": f"grib2/tables/{WMO_VERSION}/4.230.table",
    }
    chemicals = concepts.entries("grib2/chemShortName.def")
    short = {f"constituent.{keys[0][1]}": word for word, keys in chemicals if len(keys) == 1}
    for name, path in tables.items():
        for code, abbreviation, title in definitions.code_table(path):
            if not UNUSED.match(title):
                word = short.get(f"{name}.{code}", "" if abbreviation == code else abbreviation)
                yield f"{name}.{code}", word, title.split(" (")[0] if name == "centre" else title
    for name, path, key in CONCEPT_WORDS:
        found = re.findall(rf'"(\w+)"\s*=\s*{{\s*(?:centre=7;\s*)?{key}\s*=\s*(\d+);', definitions.read(path))
        # The first word for a code is the plain one.
        yield from {code: (f"{name}.{code}", word) for word, code in reversed(found)}.values()
