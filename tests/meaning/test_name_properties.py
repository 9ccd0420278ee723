"""Seeded proof that a field's name, labels and value depend on no sibling, order, filter or update."""

import functools
import random
import re
import warnings
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from fixtures import coded, lat_lon_keys, layer, level, write

import gribzarr

CORPUS_FILES = (
    "ncep-nam-rap/nam*",
    "ncep-gfs/*",
    "ncep-cfs/*",
    "ecmwf-era5/*",
    "ecmwf-ifs/*",
    "harmonie-hirlam/*",
)
CASES = [("generated", seed) for seed in range(3)] + [("real", seed) for seed in range(len(CORPUS_FILES))]
# The suffixes that only siblings bring: model levels, members and longer windows.
OPTIONAL = re.compile(r"_(hybrid|ens|total|\d+(h|min))(?=_|$)")


def window(start, end, process=1):
    keys = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": process}
    return keys | {"stepRange": f"{start}-{end}"}


def above(limit):
    keys = {"productDefinitionTemplateNumber": 5, "probabilityType": 1}
    return keys | {"scaleFactorOfUpperLimit": 0, "scaledValueOfUpperLimit": limit}


@functools.cache
def generated(with_rivals):
    """Fields of one centre on one grid. Rivals are those whose names do depend on what else there is."""
    t, u, pres, tcc = (0, 0, 0), (0, 2, 2), (0, 3, 0), (0, 6, 1)
    places = {
        t: [level(100, 50000), level(100, 85000), level(1), level(7), *(level(103, it) for it in (2, 80))],
        u: [level(100, 50000), level(6), *(level(103, it) for it in (10, 80, 100))],
        pres: [level(1), level(3), level(6), level(103, 80)],
        tcc: [level(10), level(100, 50000), level(244), level(1)],
        (0, 7, 8): [layer(103, 3000, 0), layer(103, 3000, 1000), layer(103, 1000, 0)],
        (0, 7, 6): [level(1), *(layer(108, *it) for it in ((18000, 0), (9000, 0), (6000, 3000)))],
        (2, 0, 192): [layer(106, *it, scale=2) for it in ((0, 10), (10, 40), (0, 200))],
    }
    kinds = [(code, keys | {"step": step}) for code in places for keys in places[code] for step in (0, 3)]
    kinds += [((0, 1, 7), level(1) | keys) for keys in ({"step": 3}, window(0, 3, 0), window(0, 3, 2))]
    kinds += [(code, above(limit) | level(1)) for code in ((0, 1, 3), (0, 19, 0)) for limit in (5, 25)]
    if with_rivals:
        member = {"productDefinitionTemplateNumber": 1}
        kinds += [(t, level(105, number)) for number in (1, 2)]
        kinds += [(t, member | {"perturbationNumber": number} | level(103, 2)) for number in (1, 2)]
        kinds += [(t, level(103, 2) | lat_lon_keys(5, 8, west=west)) for west in (100, 200)]
        spans = {(start, end) for end in range(1, 7) for start in (0, end - 1, (end - 1) // 3 * 3)}
        kinds += [((0, 1, 8), level(1) | window(*span)) for span in sorted(spans)]
    fields = [coded(7, *code, base, **keys) for base, (code, keys) in enumerate(kinds)]
    other_centre = coded(78, *t, len(kinds), **level(100, 50000))
    return [*fields, other_centre] if with_rivals else fields


def real(corpus, seed):
    """Some messages of one file of the corpus, each a field of its own, on one grid and from one centre."""
    rng = random.Random(seed)
    files = [path for path in sorted(corpus.glob(CORPUS_FILES[seed])) if path.stat().st_size < 3e6]
    rng.shuffle(files)
    for path in files:
        try:
            with warnings.catch_warnings(action="error"):
                index = gribzarr.index(path)
        except (gribzarr.GribzarrError, gribzarr.GribzarrWarning):
            continue
        rows, data, ds = index.fields(), path.read_bytes(), xr.open_dataset(index, engine="gribzarr")
        rows = rows[(rows.subfield == 0) & rows.position.notna()].drop_duplicates(["variable", "position"])
        origins = [(ds[name].grid_mapping, ds[name].GRIB_centre) for name in rows.variable]
        found = [
            data[row.offset : row.offset + row.length]
            for row, origin in zip(rows.itertuples(), origins, strict=True)
            if origin == origins[0]
        ]
        if len(found) > 3 and found[0].startswith(b"GRIB"):
            return rng.sample(found, min(len(found), 40))
    pytest.skip(f"the corpus has no file of several fields in {CORPUS_FILES[seed]}")


@pytest.fixture(params=CASES, ids=lambda case: f"{case[0]}-{case[1]}")
def case(request):
    """A function that gives messages, with rivals or without, and a source of chance."""
    kind, seed = request.param
    if kind == "generated":
        return generated, random.Random(seed)
    messages = real(request.getfixturevalue("corpus"), seed)
    return (lambda with_rivals: messages), random.Random(seed)


def scatter(folder, messages, rng, files=4):
    """The messages in a new order, in a few files."""
    messages = rng.sample(messages, len(messages))
    return [write(folder / f"{at}.grib", *messages[at::files]) for at in range(min(files, len(messages)))]


def leading(variable):
    mapped = variable.dims[-1].startswith("values")
    return variable.dims[: -1 if mapped else -2]


def cells(index):
    """A digest of each field that the dataset shows, by variable, dimensions and labels."""
    found = {}
    for name, variable in xr.open_dataset(index, engine="gribzarr").items():
        values, labels = variable.values, [variable[it].values for it in leading(variable)]
        for position in np.ndindex(values.shape[: len(labels)]):
            if not np.isnan(values[position]).all():
                place = tuple(str(axis[at]) for axis, at in zip(labels, position, strict=True))
                found[name, variable.dims, place] = hash(values[position].tobytes())
    return found


def places(index):
    """The variable, dimensions and labels that `fields` gives each message."""
    ds, found = xr.open_dataset(index, engine="gribzarr"), {}
    for row in index.fields().itertuples():
        variable = ds.variables[row.variable]
        labels = [
            str(ds.variables[it].values[at]) for it, at in zip(variable.dims, row.position, strict=False)
        ]
        encoded = Path(row.source).read_bytes()[row.offset : row.offset + row.length]
        found[hash(encoded)] = row.variable, variable.dims, labels
    return found


def test_any_order(case, tmp_path):
    messages, rng = case
    one, other = (gribzarr.index(scatter(tmp_path / name, messages(True), rng)) for name in "ab")
    assert len(places(one)) == len(messages(True))
    assert places(one) == places(other)
    assert cells(one) == cells(other)


def test_any_subset(case, tmp_path):
    messages, rng = case
    whole = gribzarr.index(scatter(tmp_path / "whole", messages(False), rng))
    expected = places(whole)
    for at, count in enumerate((1, 1, 3, len(expected) // 2)):
        part = gribzarr.index(scatter(tmp_path / str(at), rng.sample(messages(False), count), rng))
        for field, (name, *place) in places(part).items():
            whole_name, *whole_place = expected[field]
            assert (OPTIONAL.sub("", name), place) == (OPTIONAL.sub("", whole_name), whole_place)


def filters(index, rng):
    """Filters of every kind, each of which some field passes."""
    rows = index.fields()
    for row in rows.iloc[rng.sample(range(len(rows)), min(len(rows), 3))].itertuples():
        _, _, _, parameter, where, when, *_ = row.inventory.split(":")
        yield {"variables": row.variable}
        yield rng.choice([{"steps": row.step}, {"times": row.time}, {"match": re.escape(f":{when}:")}])
        yield {"match": re.escape(f":{parameter}:{where}:")}


def test_any_filter(case, tmp_path):
    messages, rng = case
    files = scatter(tmp_path / "grib", messages(True), rng)
    whole = gribzarr.index(files, tmp_path / "index")
    expected_places, expected = places(whole), cells(whole)
    for chosen in filters(whole, rng):
        for source in (files, tmp_path / "index"):
            part = gribzarr.index(source, **chosen)
            found = cells(part)
            assert found.items() <= expected.items(), chosen
            if name := chosen.get("variables"):
                assert {key for key in expected if key[0] == name} <= found.keys()
            else:
                assert places(part).items() <= expected_places.items(), chosen


@pytest.mark.parametrize("with_rivals", [False, True])
def test_any_sequence_of_updates(case, with_rivals, tmp_path):
    messages, rng = case
    files, before = scatter(tmp_path / "grib", messages(with_rivals), rng, files=5), {}
    for file in files:
        index = gribzarr.index(file, tmp_path / "index")
        after = cells(index)
        assert before.items() <= after.items()
        before = after
    fresh = gribzarr.index(files)
    assert set(after.values()) == set(cells(fresh).values())
    if messages is generated and not with_rivals:
        assert after == cells(fresh)
