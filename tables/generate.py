# /// script
# requires-python = ">=3.12"
# dependencies = ["eccodeslib==2.50.0.34", "rasterio==1.5.2"]
# ///
"""Write the generated tables from ecCodes' definitions and the producers' parameter tables.

README.md in this folder describes each table, and what FOLDER must hold.
"""

import argparse
from collections.abc import Iterable, Sequence
from dataclasses import astuple
from pathlib import Path

from generator import codes, concepts, layouts, producers, units

TABLES = Path(__file__).parents[1] / "codec" / "tables"


def write(name: str, rows: Iterable[Sequence[str]]) -> None:
    """Sort by the first cell, for binary search; rows with one key keep their order."""
    lines = ["\t".join(row).rstrip("\t") + "\n" for row in sorted(rows, key=lambda row: row[0].encode())]
    (TABLES / name).write_text("".join(lines), encoding="utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", metavar="FOLDER", type=Path, help="the producers' tables")
    producer_rows = producers.rows(parser.parse_args().folder)
    concept_rows, parameter_rows = concepts.rows()
    spellings = {row[3] for row in parameter_rows} | {row.units for row in producer_rows}
    write("concepts.tsv", concept_rows)
    write("parameters.tsv", parameter_rows)
    write("abbreviations.tsv", map(astuple, producer_rows))
    write("units.tsv", ((spelling, form) for spelling in spellings if (form := units.cf_form(spelling))))
    write("codes.tsv", codes.words())
    write("layouts.tsv", layouts.rows())


if __name__ == "__main__":
    main()
