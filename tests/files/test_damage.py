"""Damaged, compressed and oversized files: what is intact is kept, and the rest is reported."""

import bz2
import gzip
import json
import os
import subprocess
import sys
import warnings

import numpy as np
import pytest
import xarray as xr
from fixtures import command, reference, write
from numpy.testing import assert_array_equal
from packed import PACKINGS, encode, key_of, weather

import gribzarr

SHAPE = (24, 31)
COMPRESSORS = {"gz": gzip.compress, "bz2": bz2.compress}


def steps(edition, count=5):
    return [encode(weather(SHAPE, seed=step), edition, step=step) for step in range(count)]


def patched(message, offset, size, change):
    """`message`, with the number at `offset` replaced by `change` of it."""
    number = change(int.from_bytes(message[offset : offset + size]))
    return message[:offset] + number.to_bytes(size) + message[offset + size :]


def with_length(message, change):
    return patched(message, *((4, 3) if message[7] == 1 else (8, 8)), change)


def with_data_length(message, change):
    section, size = (4, 3) if message[7] == 1 else (7, 4)
    return patched(message, key_of(message, f"offsetSection{section}"), size, change)


def noise(length):
    return np.random.default_rng(length).bytes(length)


DAMAGE = {
    "cut-in-the-data": lambda message: message[:-300],
    "cut-in-the-headers": lambda message: message[:50],
    "cut-in-the-end-marker": lambda message: message[:-2],
    "lost-bytes": lambda message: message[:400] + message[407:],
    "gained-bytes": lambda message: message[:400] + noise(9) + message[400:],
    "garbage-for-headers": lambda message: message[:40] + noise(120) + message[160:],
    "garbage-for-the-end": lambda message: message[:-500] + noise(500),
    "zeros-for-the-end": lambda message: message[:-500] + bytes(500),
    "garbage-for-the-start": lambda message: noise(8) + message[8:],
    "length-too-small": lambda message: with_length(message, lambda length: length - 100),
    "length-too-large": lambda message: with_length(message, lambda length: length + 100),
    "length-of-two-messages": lambda message: with_length(message, lambda length: 2 * length),
    "length-past-the-file": lambda message: with_length(message, lambda _: 0x7FFFFF),
    "length-zero": lambda message: with_length(message, lambda _: 0),
    "section-too-short": lambda message: with_data_length(message, lambda length: length - 100),
    "section-too-long": lambda message: with_data_length(message, lambda length: length + 100),
}


def index_and_warnings(path):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return gribzarr.index(path), caught


def open_quietly(path):
    with warnings.catch_warnings(action="ignore"):
        return xr.open_dataset(path, engine="gribzarr", cache=False)


def assert_holds(path, messages):
    """The file's fields are those of `messages`, which are a variable's steps in order."""
    (variable,) = open_quietly(path).data_vars.values()
    assert_array_equal(variable.values.reshape(len(messages), -1), list(map(reference, messages)))


@pytest.mark.parametrize("places", [[0], [2], [4], [1, 3]], ids=["first", "middle", "last", "two"])
@pytest.mark.parametrize("edition", [1, 2])
@pytest.mark.parametrize("damage", DAMAGE)
def test_each_damaged_message_is_one_problem(damage, edition, places, tmp_path):
    messages, path = steps(edition), tmp_path / "damaged.grib"
    stored = [DAMAGE[damage](message) if at in places else message for at, message in enumerate(messages)]
    path.write_bytes(b"".join(stored))

    index, caught = index_and_warnings(path)
    assert [problem.offset for problem in index.problems] == [sum(map(len, stored[:at])) for at in places]
    assert all(problem.file == str(path) and problem.cause for problem in index.problems)
    assert len(caught) == 1
    assert_holds(path, [message for at, message in enumerate(messages) if at not in places])


@pytest.mark.parametrize("edition", [1, 2])
def test_neighbouring_damaged_messages_are_a_problem_each(edition, tmp_path):
    messages, path = steps(edition), tmp_path / "damaged.grib"
    path.write_bytes(b"".join([messages[0], *(message[:-300] for message in messages[1:4]), messages[4]]))
    assert len(index_and_warnings(path)[0].problems) == 3
    assert_holds(path, messages[::4])


@pytest.mark.parametrize(
    "between", [bytes(777), noise(5000), b"\r\r\n\x03\x01\r\r\n001\r\r\nGRIB KWBC\r\r\n"]
)
@pytest.mark.parametrize("edition", [1, 2])
def test_what_lies_between_messages_is_no_problem(edition, between, tmp_path):
    messages, path = steps(edition), tmp_path / "padded.grib"
    path.write_bytes(between + between.join(messages) + between)
    index, caught = index_and_warnings(path)
    assert (index.problems, caught) == ([], [])
    assert_holds(path, messages)


@pytest.fixture
def cut_file(tmp_path):
    (tmp_path / "cut.grib").write_bytes(b"".join(steps(2))[:-300])
    return tmp_path / "cut.grib"


def test_strict_makes_damage_an_error_and_writes_no_index(cut_file, tmp_path):
    with pytest.raises(gribzarr.DamagedError, match=r"cut\.grib.*cut short"):
        gribzarr.index(cut_file, tmp_path / "cut.gribzarr", strict=True)
    assert not (tmp_path / "cut.gribzarr" / "gribzarr.json").exists()
    with pytest.raises(gribzarr.DamagedError, match="cut short"):
        xr.open_dataset(cut_file, engine="gribzarr", strict=True)


def test_a_stored_index_keeps_its_problems(cut_file, tmp_path):
    refused = command("index", cut_file, "-o", tmp_path / "cut.gribzarr", "--strict", check=False)
    assert refused.returncode != 0
    assert "cut short" in refused.stderr
    command("index", cut_file, "-o", tmp_path / "cut.gribzarr")
    (problem,) = json.loads(command("info", tmp_path / "cut.gribzarr", "--json").stdout)["problems"]
    assert "cut short" in problem["cause"]


@pytest.mark.parametrize("between", [b"", b"\n", bytes(512)], ids=["nothing", "newline", "zeros"])
def test_whatever_follows_a_compressed_member_is_read(between, tmp_path):
    messages = steps(2, 4)
    parts = gzip.compress(messages[0]), bz2.compress(messages[1]), *messages[2:]
    ds = xr.open_dataset(write(tmp_path / "joined", between.join(parts), between), engine="gribzarr")
    assert_array_equal(ds.t.values.reshape(4, -1), [reference(message) for message in messages])


@pytest.mark.parametrize("after", [0, 1])
def test_a_compressed_member_among_plain_messages_is_a_problem(after, tmp_path):
    first, second, third = (encode(np.zeros(SHAPE), 2, step=step) for step in range(3))
    path = write(tmp_path / "joined", first, gzip.compress(second), third * after)
    with pytest.warns(gribzarr.GribzarrWarning, match="compressed data follows"):
        assert [problem.offset for problem in gribzarr.index(path).problems] == [len(first)]


FAILED_DOWNLOADS = {
    "a.grib2": (b"", "empty"),
    "b.GRB.gz": (gzip.compress(b"<html>Not Found</html>"), "web page"),
    "c.f003": (steps(2, 1)[0][40:], "start of a message is missing"),
}
BYSTANDERS = {
    "a.grib2.md5": b"0" * 32,
    "._a.grib2": bytes(99),
    "grib2": b"",
    "table.csv": "é 0.7777\n".encode() * 20,
}


@pytest.mark.parametrize("name", FAILED_DOWNLOADS)
def test_a_failed_download_among_good_files_is_a_problem(name, tmp_path):
    content, cause = FAILED_DOWNLOADS[name]
    for file, held in {name: content, "good": steps(2, 1)[0], **BYSTANDERS}.items():
        write(tmp_path / file, held)
    with pytest.warns(gribzarr.GribzarrWarning, match=cause):
        assert [problem.file for problem in gribzarr.index(tmp_path).problems] == [str(tmp_path / name)]
    with pytest.raises(gribzarr.GribzarrError, match=cause):
        gribzarr.index(tmp_path / name)


def test_a_step_of_centuries_is_kept_and_named(tmp_path):
    path = write(tmp_path / "a", encode(weather(SHAPE), 2, forecastTime=1 << 24))
    with pytest.warns(gribzarr.GribzarrWarning, match="292 years"):
        assert len(gribzarr.index(path).fields()) == 1


def test_a_file_with_no_intact_field_is_an_error(tmp_path):
    (tmp_path / "stub.grib").write_bytes(steps(2, 1)[0][:-300])
    with pytest.raises(gribzarr.DamagedError, match=r"stub\.grib.*cut short"):
        gribzarr.index(tmp_path / "stub.grib")


@pytest.mark.parametrize("packing", ["5.2", "5.3", "5.40", "5.41", "5.42", "5.50002", "grib1-second-order-2"])
def test_corrupt_packed_data_raises_when_read(packing, tmp_path):
    """Simple and IEEE packing are not here: any bits are valid values in them."""
    sound, victim = (encode(weather(SHAPE), *PACKINGS[packing], step=step) for step in (0, 1))
    start = key_of(victim, "offsetSection4") + 40 if victim[7] == 1 else key_of(victim, "offsetSection7") + 5
    (tmp_path / "corrupt.grib").write_bytes(sound + victim[:start].ljust(len(victim) - 4, b"\0") + b"7777")

    (variable,) = open_quietly(tmp_path / "corrupt.grib").data_vars.values()
    assert_array_equal(variable.isel(step=0).values.ravel(), reference(sound))
    with pytest.raises(gribzarr.DamagedError, match=rf"corrupt\.grib.*\b{len(sound)}\b"):
        variable.isel(step=1).load()


def test_a_bitmap_that_contradicts_the_count_raises_when_read():
    message = encode(weather(SHAPE, gaps=True), 2)
    with pytest.raises(gribzarr.DamagedError, match="bitmap"):
        gribzarr.decode(patched(message, key_of(message, "offsetSection6") + 6, 1, lambda bits: bits ^ 1))


def test_a_file_truncated_while_open_raises(tmp_path):
    messages, path = steps(2), tmp_path / "shrinking.grib"
    path.write_bytes(b"".join(messages))
    (variable,) = open_quietly(path).data_vars.values()
    assert_array_equal(variable.isel(step=4).values.ravel(), reference(messages[4]))
    os.truncate(path, len(messages[0]) + 200)
    for step in 1, 4:
        with pytest.raises(gribzarr.SourceChangedError, match=r"shrinking\.grib"):
            variable.isel(step=step).load()


UNDER_A_MEMORY_CAP = """
import pathlib, resource, sys, time, gribzarr, numpy
resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))
for call in gribzarr.index, lambda path: gribzarr.decode(path.read_bytes()):
    start = time.process_time()
    try:
        call(pathlib.Path(sys.argv[1]))
    except gribzarr.GribzarrError as error:
        print(time.process_time() - start, error)
"""


def claiming(rows, columns):
    message = encode(np.full((2, 2), 1.0), 2)
    grid, packing = key_of(message, "offsetSection3"), key_of(message, "offsetSection5")
    claims = {grid + 6: rows * columns, grid + 30: columns, grid + 34: rows, packing + 5: rows * columns}
    for offset, claim in claims.items():
        message = patched(message, offset, 4, lambda _, claim=claim: claim)
    assert len(message) <= 200
    return message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize("line", [["ls", "--stats"], ["verify", "--deep"]], ids=" ".join)
def test_a_field_too_large_for_memory_is_an_error(line, tmp_path):
    capped = ["sh", "-c", 'ulimit -v 1000000; exec "$@"', "sh", sys.executable, "-m", "gribzarr"]
    path = write(tmp_path / "large.grib", claiming(32_000, 32_000))
    done = subprocess.run([*capped, *line, "--threads=2", path], capture_output=True, encoding="utf-8")
    assert (done.returncode, "do not fit in memory" in done.stdout + done.stderr) == (1, True)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
def test_four_billion_points_are_refused_at_once(tmp_path):
    write(tmp_path / "huge.grib", claiming(50_000, 80_000))
    line = [sys.executable, "-c", UNDER_A_MEMORY_CAP, tmp_path / "huge.grib"]
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1", "GRIBZARR_THREADS": "2"}
    refusals = subprocess.check_output(line, encoding="utf-8", env=environment).splitlines()
    assert len(refusals) == 2
    assert all(float(text.split()[0]) < 1 and "4000000000" in text for text in refusals)


@pytest.mark.parametrize("members", [1, 5])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_a_compressed_file_reads_as_published(suffix, members, tmp_path):
    messages, path = steps(2), tmp_path / f"steps.grib2.{suffix}"
    path.write_bytes(b"".join(map(COMPRESSORS[suffix], messages if members > 1 else [b"".join(messages)])))
    assert gribzarr.index(path).problems == []
    assert_holds(path, messages)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("damage", ["cut-in-the-data", "lost-bytes", "garbage-for-headers"])
@pytest.mark.parametrize("suffix", COMPRESSORS)
def test_damage_to_a_compressed_file_keeps_what_came_before(suffix, damage, tmp_path):
    messages, path = steps(2), tmp_path / f"steps.grib2.{suffix}"
    members = list(map(COMPRESSORS[suffix], messages))
    path.write_bytes(b"".join(members[:4]) + DAMAGE[damage](members[4]))
    index, caught = index_and_warnings(path)
    assert (len(index.problems), len(caught)) == (1, 1)
    assert_holds(path, messages[:4])


@pytest.mark.parametrize(
    ("name", "intact"),
    [
        ("4_gfs.t00z.pgrb2.1p00.f000.txt.sample", 20),
        ("6_geavg.t00z.pgrb2a.0p50.f000.txt.sample", 5),
        ("hrrr.t11z.wrfsfcf12.grib2", 4),
        ("bad.grib", 2),
        ("era5-levels-corrupted.grib", 1),
    ],
)
def test_the_damaged_files_of_the_corpus(name, intact, corpus):
    index, caught = index_and_warnings(corpus / "damaged" / name)
    assert (len(index.fields()), len(index.problems), len(caught)) == (intact, 1, 1)
    content, dataset = (corpus / "damaged" / name).read_bytes(), open_quietly(corpus / "damaged" / name)
    for row in index.fields().itertuples():
        values = dataset[row.variable][tuple(row.position)].values
        assert_array_equal(values.ravel(), reference(content[row.offset :]))


@pytest.mark.parametrize("name", ["gj-63.grib", "regular_gg_wrong_increment.grib"])
def test_headers_that_contradict_each_other_are_named_and_place_no_value(name, corpus):
    path = corpus / "inconsistent-headers" / name
    (problem,) = index_and_warnings(path)[0].problems
    assert "contradicts" in problem.cause
    assert not [name for name in open_quietly(path).coords if name.startswith(("latitude", "longitude"))]


def test_the_compressed_files_of_the_corpus_equal_their_plain_copies(corpus):
    paths = [*corpus.rglob("*.gz"), *corpus.rglob("*.bz2")]
    assert paths
    for path in paths:
        xr.testing.assert_equal(open_quietly(path), open_quietly(path.with_suffix("")))


def cut_to_end_with(later, shape, edition):
    """A sound message, one that is cut so that its length leads to the end of `later`, and `later`."""
    first, victim = (encode(weather(shape, seed=step), edition, step=step) for step in (0, 1))
    return first, victim[: -len(later)], later


@pytest.mark.parametrize("edition", [1, 2])
def test_a_cut_that_leads_to_a_later_7777_is_one_problem(edition, tmp_path):
    first, cut, later = cut_to_end_with(encode(np.full(SHAPE, 3.0), edition, step=2), SHAPE, edition)
    path = write(tmp_path / "joined.grib", first, cut, later)
    assert [problem.offset for problem in index_and_warnings(path)[0].problems] == [len(first)]
    assert_holds(path, [first, later])


@pytest.mark.parametrize("edition", [1, 2])
def test_a_later_7777_that_the_scan_does_not_reach_raises_when_read(edition, tmp_path):
    path = write(tmp_path / "joined.grib", *cut_to_end_with(steps(edition)[2], (300, 400), edition))
    with pytest.raises(gribzarr.DamagedError, match="cut short"):
        open_quietly(path).load()
    assert "cut short" in command("verify", "--deep", path, check=False).stdout


@pytest.mark.parametrize("edition", [1, 2])
def test_decode_refuses_a_message_that_ends_in_a_later_one(edition):
    _, cut, later = cut_to_end_with(steps(edition)[2], (300, 400), edition)
    with pytest.raises(gribzarr.DamagedError, match="cut short"):
        gribzarr.decode(cut + later)
