"""ecCodes' parameter concepts: the conditions under which a field has each name."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cache

from . import corrections, definitions
from .corrections import Conditions
from .units import cf_form

# The letter for each generation of GRIB2 names, and the infix of its files.
GENERATIONS = {"o": ".lte33", "n": "", "c": ".chemsplit", "l": ".legacy"}
CODE_KEYS = {
    1: ("table2Version", "indicatorOfParameter"),
    2: ("discipline", "parameterCategory", "parameterNumber"),
}
# codec/src/tables/concept.rs has the same short forms.
SHORT_KEYS = {
    "typeOfStatisticalProcessing": "stat",
    "typeOfFirstFixedSurface": "t1",
    "scaleFactorOfFirstFixedSurface": "f1",
    "scaledValueOfFirstFixedSurface": "v1",
    "typeOfSecondFixedSurface": "t2",
    "scaleFactorOfSecondFixedSurface": "f2",
    "scaledValueOfSecondFixedSurface": "v2",
    "aerosolType": "constituentType",
    "atmosphericChemicalConsituentType": "constituentType",
}
LEVEL_KEYS = ("t1", "f1", "v1", "t2", "f2", "v2")
HOME_KEYS = ("stat", *LEVEL_KEYS)


@dataclass
class ConceptRow:
    generations: str
    conditions: str
    result: str


def folder(edition: int, scope: str) -> str:
    return f"grib{edition}/localConcepts/{scope}" if scope else f"grib{edition}"


@cache
def entries(path: str) -> list[tuple[str, Conditions]]:
    found = re.findall(r"(?m)^\s*'(.*)'\s*=\s*\{([^}]*)\}", definitions.read(path))
    return [(" ".join(value.split()), conditions_in(body)) for value, body in found]


def conditions_in(body: str) -> Conditions:
    pairs = re.findall(r"(\w+)\s*=\s*([^;]+?)\s*;", body)
    spelled = ((key, value.replace("missing()", "m").strip('[]"').replace(",", "+")) for key, value in pairs)
    return tuple((SHORT_KEYS.get(key, key), value) for key, value in spelled)


def split(edition: int, conditions: Conditions) -> tuple[str, str]:
    """The parameter's code, with `*` for a part that is left open, and the other conditions."""
    code = ".".join(dict(conditions).get(key, "*") for key in CODE_KEYS[edition])
    rest = " ".join(f"{key}={value}" for key, value in conditions if key not in CODE_KEYS[edition])
    return f"{edition}.{code}", rest


def described(edition: int, scope: str, infix: str) -> list[tuple[Conditions, tuple[str, ...]]]:
    """Each concept of one set of files, with its paramId, shortName, name and units."""

    def column(key: str) -> dict[Conditions, list[str]]:
        values = defaultdict(list)
        for value, conditions in entries(f"{folder(edition, scope)}/{key}{infix}.def"):
            values[tuple(sorted(conditions))].append(value)
        return values

    def take(values: dict[Conditions, list[str]], conditions: Conditions) -> str:
        return (values[tuple(sorted(conditions))] or [""]).pop(0)

    ids, names, units = column("paramId"), column("name"), column("units")
    found = [
        (conditions, (take(ids, conditions), short, take(names, conditions), take(units, conditions)))
        for short, conditions in entries(f"{folder(edition, scope)}/shortName{infix}.def")
    ]
    return list(corrections.concepts(edition, scope + infix, found))


def standard_names() -> dict[str, str]:
    """The CF standard name of each paramId that has one."""
    found = {}
    for edition, scope in ((1, ""), (1, "ecmf"), (2, "ecmf"), (2, "")):
        ids = {conditions: record[0] for conditions, record in described(edition, scope, "")}
        for name, conditions in entries(f"{folder(edition, scope)}/cfName.def"):
            if conditions in ids:
                found[ids[conditions]] = name

    # A parameter at a fixed height, such as 10u, is the same quantity as the one at any level.
    wmo = described(2, "", ".lte33")
    general = {(conditions, record[3]): found.get(record[0]) for conditions, record in wmo}
    for conditions, record in wmo:
        anywhere = tuple(pair for pair in conditions if pair[0] not in LEVEL_KEYS)
        if ("t1", "103") in conditions and (name := general.get((anywhere, record[3]))):
            found.setdefault(record[0], name)
    return found | corrections.STANDARD_NAMES


def homes() -> dict[str, tuple[str, str]]:
    """For each paramId, its usual GRIB2 code, and the level and statistic that go with it."""
    found: dict[str, tuple[str, str]] = {}
    for scope in ("", "ecmf"):
        for conditions, record in described(2, scope, ".lte33"):
            implied = " ".join(f"{key}={value}" for key, value in conditions if key in HOME_KEYS)
            found.setdefault(record[0], (split(2, conditions)[0].removeprefix("2."), implied))
    return found


def merge(rows: list[ConceptRow], generation: str, conditions: str, result: str) -> None:
    """Add a concept, sharing a row with another generation where that keeps both in order."""
    start = max((at + 1 for at, row in enumerate(rows) if generation in row.generations), default=0)
    for row in rows[start:]:
        if (row.conditions, row.result) == (conditions, result):
            row.generations += generation
            return
    rows.append(ConceptRow(generation, conditions, result))


def rows() -> tuple[list[tuple[str, ...]], list[tuple[str, ...]]]:
    """The rows of concepts.tsv and parameters.tsv."""
    concepts: dict[tuple[str, str], list[ConceptRow]] = defaultdict(list)
    records: dict[str, list[tuple[str, ...]]] = defaultdict(list)

    def reference(record: tuple[str, ...]) -> str:
        known = records[record[0]]
        if record not in known:
            known.append(record)
        return f"{record[0]}.{known.index(record)}".removesuffix(".0")

    for edition in (2, 1):
        local = definitions.matching(rf"grib{edition}/localConcepts/(\w+)/.*")
        for scope in ["", *sorted({match[1] for match in local})]:
            for generation, infix in GENERATIONS.items():
                for conditions, record in described(edition, scope, infix):
                    code, rest = split(edition, conditions)
                    merge(concepts[code, scope], generation, rest, reference(record))
            for name, conditions in entries(f"{folder(edition, scope)}/cfVarName.def"):
                code, rest = split(edition, corrections.narrowed(edition, scope, conditions))
                merge(concepts[code, scope], "v", rest, name)

    standard, home = standard_names(), homes()
    concept_rows: list[tuple[str, ...]] = [
        (code, scope, row.generations, row.result, row.conditions)
        for (code, scope), group in concepts.items()
        for row in group
    ]
    parameter_rows = []
    for param_id, group in records.items():
        for record in group:
            # FMI numbers its own parameters from 1, so a paramId alone does not identify one.
            usual = record[1] == group[0][1] or record[2].lower() == group[0][2].lower()
            same_units = cf_form(record[3]) == cf_form(group[0][3])
            standard_name = standard.get(param_id, "") if same_units else ""
            extras = (standard_name, *home.get(param_id, ())) if usual else ()
            parameter_rows.append((reference(record), *record[1:], *extras))
    return concept_rows, parameter_rows
