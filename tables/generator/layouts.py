"""The octet layout of each GRIB2 product template, as a list of named blocks of keys."""

import re
from collections.abc import Iterator

from . import definitions

FOLDER = "grib2/templates/"
TOKEN = re.compile(
    r'include "grib2/templates/template\.4\.(?P<block>\w+)\.def"'
    r"|(?P<type>unsigned|signed|codetable|byte)\s*\[(?P<width>\d+)\]\s*(?P<key>\w+)(?:\[(?P<length>\w+)\])?"
    r"|list\s*\((?P<count>\w+)\)\s*\{"
    r"|(?P<open>\{)|(?P<close>\})"
)
# Where ecCodes allows two layouts, or departs from WMO's, these follow WMO's.
OVERRIDES = {
    "forecast_time_44": "hoursAfterDataCutoff:2 minutesAfterDataCutoff:1 "
    "indicatorOfUnitForForecastTime:1 forecastTime:2",
    "1001": "@parameter @generating_process @forecast_time numberOfMissingInStatisticalProcess:4 "
    "typeOfStatisticalProcessing:1 typeOfTimeIncrement:1 indicatorOfUnitForTimeRange:1 lengthOfTimeRange:4 "
    "indicatorOfUnitForTimeIncrement:1 timeIncrement:4",
}
ALIASES = {"NB": "numberOfContributingSpectralBands"}
# The standard lets these be negative, and producers use that.
SIGNED = re.compile(r"scaleFactorOf.*|scaledValueOf(.*FixedSurface|(Lower|Upper)Limit)")


def tokens(name: str) -> Iterator[str]:
    text = re.sub(r"#.*", "", definitions.read(f"{FOLDER}template.4.{name}.def"))
    closers: list[str] = []
    for match in TOKEN.finditer(text):
        if match["block"]:
            if layout(match["block"]):
                yield f"@{match['block']}"
        elif match["key"]:
            key = ALIASES.get(match["key"], match["key"])
            sign = "s" if match["type"] == "signed" or SIGNED.fullmatch(key) else ""
            # A number has at most 8 octets, so a UUID is read in halves.
            widths = ["8", "8"] if match["width"] == "16" else [match["width"]]
            item = " ".join(f"{key}:{sign}{width}" for width in widths)
            yield f"{match['length']}( {item} )" if match["length"] else item
        elif match["close"]:
            yield closers.pop()
        else:
            closers.append(")" if match["count"] else "")
            yield f"{match['count']}(" if match["count"] else ""


def layout(name: str) -> str:
    return OVERRIDES.get(name) or " ".join(token for token in tokens(name) if token)


def rows() -> Iterator[tuple[str, str]]:
    for match in definitions.matching(FOLDER + r"template\.4\.(\w+)\.def"):
        if items := layout(name := match[1]):
            yield (f"4.{name}" if name.isdigit() else name), items
