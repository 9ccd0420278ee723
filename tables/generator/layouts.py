"""The octet layout of each product, grid and packing template, as a list of named blocks of keys."""

import re
from collections.abc import Iterator

from . import definitions

# The files of each family of layouts, and the name of their rows.
FAMILIES = {
    r"grib2/templates/template\.4\.(\d+)\.def": "4.{}",
    r"grib2/templates/template\.4\.(\w+)\.def": "{}",
    r"grib2/templates/template\.([35]\.\w+)\.def": "{}",
    r"grib1/(?:grid_definition_|grid_)(\w+)\.def": "gds.{}",
    r"grib1/(scanning_mode|resolution_flags)\.def": "gds.{}",
}
TOKEN = re.compile(
    r'(?:include|template \w+) "(?P<path>[^"]+)"'
    r"|\b(?:(?P<type>unsigned|signed|codetable|flags|byte)\s*\[(?P<width>\d+)\]|(?P<float>ieee|ibm)float\b)"
    r"\s*(?:\w+\.)?(?P<key>\w+)(?:\[(?P<length>\w+)\])?"
    r"|\b(?:pad \w+\(|ascii\[(?=\d+\] zeros))(?P<padding>\d+)[)\]]"
    r"|list\s*\((?P<count>\w+)\)\s*\{"
    r"|(?P<open>\{)|(?P<close>\})"
)
# Where ecCodes allows two layouts, or departs from WMO's, these follow WMO's.
OVERRIDES = {
    # Its list of points is as long as the grid.
    "3.130": "@3.shape_of_the_earth",
    "forecast_time_44": "hoursAfterDataCutoff:2 minutesAfterDataCutoff:1 "
    "indicatorOfUnitForForecastTime:1 forecastTime:2",
    # ecCodes gives it the octets of 4.8, which WMO's table does not.
    "4.1001": "@parameter @generating_process @forecast_time numberOfMissingInStatisticalProcess:4 "
    "typeOfStatisticalProcessing:1 typeOfTimeIncrement:1 indicatorOfUnitForTimeRange:1 lengthOfTimeRange:4 "
    "indicatorOfUnitForTimeIncrement:1 timeIncrement:4",
}
ALIASES = {"NB": "numberOfContributingSpectralBands"}
# The standard lets these be negative, and producers use that.
SIGNED = re.compile(r"scaleFactorOf.*|scaledValueOf(.*FixedSurface|(Lower|Upper)Limit)")


def row_name(path: str) -> str | None:
    names = (
        name.format(match[1]) for files, name in FAMILIES.items() if (match := re.fullmatch(files, path))
    )
    return next(names, None)


def item(match: re.Match[str]) -> str:
    key = ALIASES.get(match["key"], match["key"])
    if match["float"]:
        return f"{key}:{match['float']}"
    sign = "s" if match["type"] == "signed" or SIGNED.fullmatch(key) else ""
    # A number has at most 8 octets, so a UUID is read in halves.
    widths = ["8", "8"] if match["width"] == "16" else [match["width"]]
    return " ".join(f"{key}:{sign}{width}" for width in widths)


def tokens(path: str) -> Iterator[str]:
    closers: list[str] = []
    for match in TOKEN.finditer(re.sub(r"#.*", "", definitions.read(path))):
        if match["path"]:
            yield f"@{row_name(match['path'])}" if layout(match["path"]) else ""
        elif match["padding"]:
            yield f"_:{match['padding']}"
        elif match["key"]:
            yield f"{match['length']}( {item(match)} )" if match["length"] else item(match)
        elif match["close"]:
            yield closers.pop()
        else:
            closers.append(")" if match["count"] else "")
            yield f"{match['count']}(" if match["count"] else ""


def layout(path: str) -> str:
    name = row_name(path)
    return (OVERRIDES.get(name) or " ".join(filter(None, tokens(path)))) if name else ""


def rows() -> Iterator[tuple[str, str]]:
    for match in definitions.matching("|".join(FAMILIES)):
        if (name := row_name(match[0])) and (items := layout(match[0])):
            yield name, items
