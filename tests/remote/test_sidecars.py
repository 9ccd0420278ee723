"""Remote indexing, with and without published inventories."""

import functools
import itertools
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from fixtures import message, multi_field, sections, write
from servers import RangeServer

import gribzarr

PARAMETERS = {130: ("TMP", "t"), 131: ("UGRD", "u"), 157: ("RH", "r")}
CONTENTS = list(itertools.product((300, 500, 700, 850), PARAMETERS))


@functools.cache
def messages(step=6, has_bitmap=False):
    values = np.random.default_rng(0).uniform(0, 100, (200, 250))
    values[0, 0] = np.nan if has_bitmap else 0
    return [message(values, paramId=number, level=level, step=step) for level, number in CONTENTS]


def offsets(encoded):
    return [0, *itertools.accumulate(map(len, encoded))]


def noaa(encoded, contents=CONTENTS, step=6, date="2026010100"):
    return [
        f"{number}:{offset}:d={date}:{PARAMETERS[parameter][0]}:{level} mb:{step} hour fcst:\n"
        for number, offset, (level, parameter) in zip(itertools.count(1), offsets(encoded), contents)
    ]


def ecmwf(encoded, contents=CONTENTS, step=6, date="2026010100"):
    lines = []
    for one, offset, (level, parameter) in zip(encoded, offsets(encoded), contents, strict=False):
        keys = {"date": date[:8], "time": f"{date[8:]}00", "step": str(step), "levtype": "pl"}
        keys |= {"levelist": str(level), "param": PARAMETERS[parameter][1]}
        lines.append(json.dumps(keys | {"_offset": offset, "_length": len(one)}) + "\n")
    return lines


@pytest.fixture
def server(tmp_path):
    with RangeServer(tmp_path) as server:
        yield server


def compare(server, name="a.grib2", **filters):
    """Checks that indexing by URL gives what a scan of the file does, and gives the requests for it."""
    server.reset_counters()
    remote, local = (gribzarr.index(f"{root}/{name}", **filters) for root in (server.url, server.folder))
    pd.testing.assert_frame_equal(*(index.fields().drop(columns="source") for index in (remote, local)))
    assert [(it.offset, it.cause) for it in remote.problems] == [
        (it.offset, it.cause) for it in local.problems
    ]
    return server.requests_for(name)


def publish(server, encoded, lines, name="a.grib2.idx"):
    write(server.folder / "a.grib2", *encoded)
    (server.folder / name).write_text("".join(lines))


@pytest.mark.parametrize("has_bitmap", [False, True])
@pytest.mark.parametrize("lines", [noaa, lambda encoded: []], ids=["sidecar", "none"])
def test_under_2_percent_crosses_the_network(server, lines, has_bitmap):
    encoded = messages(has_bitmap=has_bitmap)
    publish(server, encoded, lines(encoded))
    compare(server)
    assert server.bytes_sent < 0.02 * offsets(encoded)[-1]


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        *((name, noaa) for name in ("a.grib2.idx", "a.idx", "a.grib2.inv", "a.inv")),
        *((name, ecmwf) for name in ("a.index", "a.grib2.index")),
    ],
)
def test_all_headers_are_fetched_at_once(server, name, lines):
    publish(server, messages(), lines(messages()), name)
    server.delay = 0.1
    assert len(compare(server)) <= len(CONTENTS) + 2
    assert server.most_in_flight >= len(CONTENTS) - 1


@pytest.mark.parametrize(
    ("lines", "filters"),
    [
        (noaa, {"variables": "u", "levels": 500}),
        (noaa, {"match": ":UGRD:500 mb:"}),
        (ecmwf, {"variables": "u", "levels": 500}),
    ],
)
def test_filters_skip_requests(server, lines, filters):
    publish(server, messages(), lines(messages()))
    # The start and the end of the first, the wanted and the last message, and the first page.
    assert len(compare(server, **filters)) <= 7


@pytest.mark.parametrize("filters", [{"steps": 12}, {"times": "2027"}])
def test_a_file_that_is_not_wanted_costs_few_requests(server, filters):
    publish(server, messages(), noaa(messages()))
    other = write(server.folder / "b.grib2", message(step=12, dataDate=20270101))
    assert len(gribzarr.index([f"{server.url}/a.grib2", other], **filters).fields()) == 1
    assert len(server.requests_for("a.grib2")) <= 5


FAULTS = {
    "cut at a line": lambda lines: lines(messages())[:5],
    "cut within a line": lambda lines: "".join(lines(messages()))[:-25],
    "without its start": lambda lines: lines(messages())[2:],
    "with a hole": lambda lines: lines(messages())[:4] + lines(messages())[5:],
    "for a longer file": lambda lines: lines(messages() * 2, CONTENTS + [(10, 157)] * 12),
    "for other sizes": lambda lines: lines(messages(has_bitmap=True)),
    "for another day": lambda lines: lines(messages(), date="2025123100"),
    "for another step": lambda lines: lines(messages(), step=3),
    "for other levels": lambda lines: lines(messages(), [(level // 10, it) for level, it in CONTENTS]),
    "in another order": lambda lines: lines(messages(), CONTENTS[1::-1] + CONTENTS[2:]),
    "a web page": lambda lines: "<html>1:0:d=</html>",
}


@pytest.mark.parametrize("lines", [noaa, ecmwf])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_sidecar_loses_no_field(server, lines, fault):
    publish(server, messages(), FAULTS[fault](lines))
    compare(server)
    compare(server, variables="u", levels=[300, 500], steps=6, times="2026")


def test_messages_of_several_fields(server):
    t, u, r = messages(has_bitmap=True)[:3]
    encoded = [t, multi_field(u, r, reuse_bitmap=True), *messages()[3:6]]
    assert len(sections(encoded[1])) > len(sections(t))
    lines = noaa(encoded, CONTENTS[:2] + CONTENTS[3:6])
    lines[1:2] = [lines[1].replace("2:", "2.1:", 1), lines[1].replace("2:", "2.2:", 1).replace("UGRD", "RH")]
    publish(server, encoded, lines)
    compare(server)
    compare(server, variables="r")


@pytest.mark.filterwarnings("ignore::gribzarr.errors.GribzarrWarning")
def test_damage_is_reported_as_by_a_scan(server):
    encoded = list(messages())
    encoded[4], encoded[-1] = encoded[4][:-4] + bytes(4), encoded[-1][:5000]
    publish(server, encoded, noaa(messages()))
    compare(server)
    compare(server, variables="u")


def test_a_published_sidecar(server, corpus):
    name = "gfswave.t18z.atlocn.0p16.f001.grib2"
    for path in corpus.glob(f"ncep-wave/{name}*"):
        shutil.copy(path, server.folder)
    assert len(compare(server, name, match=":HTSGW:")) < len(compare(server, name)) / 2


def test_the_sidecars_of_other_files_mislead_nobody(server, corpus):
    paths = [path for ending in ("idx", "index", "inv") for path in corpus.rglob(f"*.{ending}")]
    assert paths
    for path in paths:
        publish(server, messages()[:4], path.read_text())
        compare(server, variables="u")
