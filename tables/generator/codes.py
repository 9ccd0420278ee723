"""Words for the entries of code tables."""

import re
from collections.abc import Iterator

from . import concepts, definitions
from .producers import UNUSED, WMO_VERSION

CONCEPT_WORDS = [
    ("grid", "grib2/section.3.def", "gridDefinitionTemplateNumber"),
    ("packing", "grib2/section.5.def", "dataRepresentationTemplateNumber"),
    ("gds", "grib1/section.4.def", "dataRepresentationType"),
]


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
