"""Repeats and clashes across updates: no name changes its values unless its file does."""

import itertools
import os
import random

import pytest
from fixtures import message, ramp, write
from servers import RangeServer
from updating import field, ignore_problems, values

import gribzarr

pytestmark = ignore_problems


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def arrive(**files):
    """Indexes files one at a time, each with one field of the given value."""
    for name, value in files.items():
        index = gribzarr.index(write(f"grib/{name}", field(0, value)), "index")
    return index


@pytest.mark.parametrize("touched", ["a", "b", "c", "ab", "bc", "abc"])
def test_touching_files_changes_no_value_and_no_problem(touched):
    problems = arrive(c=1, b=2, a=2).problems
    for name in touched:
        os.utime(f"grib/{name}", (0, 0))
    assert set(gribzarr.index("grib", "index").problems) == set(problems) != set()
    assert values("index") == {"t": [1], "t_v2": [2]}


def test_a_rescan_keeps_the_sides_of_a_clash():
    problems = arrive(c=1, b=2).problems
    write("grib/a", field(0, 3))
    assert set(gribzarr.index("grib", "index", rescan=True).problems) > set(problems)
    assert values("index") == {"t": [1], "t_v2": [2], "t_v3": [3]}


def test_the_order_of_sources_decides_nothing():
    paths = [write(name, field(0, value)) for value, name in enumerate("abc")]
    for order in itertools.permutations(paths):
        assert values(list(order)) == {"t": [0], "t_v2": [1], "t_v3": [2]}


def test_a_clash_keeps_its_names_until_it_ends():
    arrive(a=1, b=2, c=3)
    assert len(gribzarr.index([], "index", remove="grib/b").problems) == 1
    assert values("index") == {"t": [1], "t_v3": [3]}
    assert gribzarr.index([], "index", remove="grib/a").problems == []
    assert values("index") == {"t": [3]}


def test_renaming_files_with_equal_headers_merges_and_swaps_nothing():
    for time, (name, data) in enumerate([("a", ramp(1)), ("b", ramp(1)[::-1])]):
        os.utime(write(f"grib/{name}", message(data)), (time, time))
    gribzarr.index("grib", "index")
    before = values("index")
    os.rename("grib/a", "grib/z")
    os.rename("grib/b", "grib/y")
    gribzarr.index("grib", "index")
    assert values("index") == before
    assert len(before) == 2


@pytest.mark.parametrize("seed", range(4))
def test_no_sequence_of_updates_changes_the_value_of_an_unchanged_file(seed):
    rng, held, named = random.Random(seed), {"keep": 9}, {}
    write("grib/keep", field(1, 9, level=850))
    for time in range(25):
        changed = set()
        for name in rng.sample("abcde", 2):
            action = rng.choice(["write", "touch", "delete"] if name in held else ["write"])
            changed |= {held[name]} if name in held and action != "touch" else set()
            if action == "delete":
                os.unlink(f"grib/{name}")
                del held[name]
                continue
            if action == "write":
                held[name] = rng.randrange(4)
                write(f"grib/{name}", field(0, held[name]))
            os.utime(f"grib/{name}", (time, time))
        problems = gribzarr.index("grib", "index", prune=True).problems
        now = {name: value for name, row in values("index").items() for value in row if value < 9}
        assert sorted(now.values()) == sorted(set(held.values()) - {9})
        assert bool(problems) == (len(now) > 1)
        if len(now) == 1:
            assert list(now) == ["t"]
        else:
            assert all(now[name] == value for name, value in named.items() if value not in changed)
        named = now


def test_earlier_copies_of_a_static_field_are_not_read_again(tmp_path):
    with RangeServer(tmp_path) as server:
        for hour in range(1, 7):
            write(f"{hour}.grib2", field(0, 5, level=850), field(hour))
            server.reset_counters()
            assert gribzarr.index(f"{server.url}/{hour}.grib2", "index").problems == []
            read = {request.path for request in server.requests if request.path.endswith(".grib2")}
            assert read == {f"/{hour}.grib2"} | ({"/1.grib2"} if hour == 2 else set())
        assert len(gribzarr.index(write("other", field(0, 6, level=850)), "index").problems) == 1
