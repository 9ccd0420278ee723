# /// script
# requires-python = ">=3.11"
# dependencies = ["eccodeslib==2.50.0.34", "rasterio==1.5.2"]
# ///
"""Write the generated tables from ecCodes' definitions and GDAL's parameter lists.

Run it as `uv run tables/generate.py`. README.md in this folder describes each table.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from generator import codes, concepts, layouts

TABLES = Path(__file__).parents[1] / "codec" / "tables"


def write(name: str, rows: Iterable[Sequence[str]]) -> None:
    """Sort by the first cell, for binary search; rows with one key keep their order."""
    lines = ["\t".join(row).rstrip("\t") + "\n" for row in sorted(rows, key=lambda row: row[0].encode())]
    (TABLES / name).write_text("".join(lines), encoding="utf-8", newline="\n")


def main() -> None:
    concept_rows, parameter_rows = concepts.rows()
    write("concepts.tsv", concept_rows)
    write("parameters.tsv", parameter_rows)
    write("abbreviations.tsv", codes.abbreviations())
    write("codes.tsv", codes.words())
    write("layouts.tsv", layouts.rows())


if __name__ == "__main__":
    main()
