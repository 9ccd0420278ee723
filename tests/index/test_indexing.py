"""Sources as people have them, and what is refused."""

import json
import os
import shutil
import sys

import numpy as np
import pytest
from conftest import open_by_engine
from fixtures import assemble, command, forecast, message, multi_field, ramp, sections, write
from numpy.testing import assert_array_equal

import gribzarr


def held(source):
    """The base of each field of an index, in file order."""
    ds = open_by_engine(source)
    return [
        float(ds[row.variable][row.position][0, 0]) for row in gribzarr.index(source).fields().itertuples()
    ]


def test_files_folders_globs_and_lists(tmp_path):
    paths = [
        write(tmp_path / name, message(at, step=at)) for at, name in enumerate(["a/x.GRB", "a/b/y", "z.txt"])
    ]
    assert held(paths[0]) == [0]
    assert sorted(held(tmp_path)) == [0, 1, 2]
    assert held(f"{tmp_path}/**/y") == [1]
    assert held([paths[2], tmp_path / "a/b", str(paths[2])]) == [2, 1]


def test_bulletin_headers_padding_and_multi_field_messages(tmp_path):
    bulletin = b"\x01\r\r\n000\r\r\nHTRA50 KWBC 010000\r\r\n"
    both = multi_field(message(2, step=2), message(3, step=3))
    path = write(tmp_path / "a", bulletin, message(1, edition=1), bytes(101), bulletin, both, b"\r\r\n\x03")
    assert held(path) == [1, 2, 3]
    fields = gribzarr.index(path).fields()
    assert [path.read_bytes()[at : at + 4] for at in fields.offset] == [b"GRIB"] * 3
    assert set(fields.source) == {str(path)}


def test_other_files_are_passed_over_and_counted(tmp_path):
    forecast(tmp_path / "grib")
    write(tmp_path / "grib/t00.f000.grib2.idx", b"1:0:d=2026010100:TMP:500 mb:anl:\n")
    write(tmp_path / "grib/README", b"These GRIB files are a test.")
    write(tmp_path / "grib/empty")
    report = json.loads(command("index", tmp_path / "grib", "-o", tmp_path / "index", "--json").stdout)
    assert (report["files"], report["passed_over"], report["fields"], report["problems"]) == (6, 3, 12, [])


def test_field_past_four_gigabytes(tmp_path):
    hole = 2**31
    with open(tmp_path / "large", "wb") as file:
        # Data sections may be longer than their values need, and a sparse file holds the rest for free.
        for step in (0, 1):
            small = message(step, step=step)
            *headers, data = (piece for _, piece in sections(small))
            head = bytearray(assemble(small, *headers, (len(data) + hole).to_bytes(4) + data[4:]))
            head[8:16] = (len(head) + hole).to_bytes(8)
            file.write(head[:-4])
            file.seek(hole, os.SEEK_CUR)
            file.write(b"7777")
        file.write(message(7, step=2))
    index = gribzarr.index(tmp_path / "large")
    assert index.fields().offset.iloc[-1] > 2**32
    assert_array_equal(open_by_engine(index).t[0, 2, 0], ramp(7))


def test_nothing_is_written_beside_a_source(open_dataset, tmp_path):
    before = sorted(forecast(tmp_path).iterdir())
    tmp_path.chmod(0o555)
    try:
        assert open_dataset(tmp_path).t.notnull().all()
    finally:
        tmp_path.chmod(0o755)
    assert sorted(tmp_path.iterdir()) == before


def test_index_inside_its_source_folder(tmp_path):
    for _ in range(2):
        assert len(gribzarr.index(forecast(tmp_path), tmp_path / "index").fields()) == 12


def refusal(*arguments):
    done = command(*arguments, check=False)
    assert done.returncode != 0
    assert done.stderr.count("\n") == 1, done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (None, "*.grib2", "no file matches"),
        (None, "a", "no such file"),
        (b"", "a", "empty"),
        (b"CDF\x01", "a", "GRIB"),
    ],
)
def test_no_grib(open_dataset, tmp_path, content, name, cause):
    if content is not None:
        write(tmp_path / name, content)
    assert cause in refusal("index", tmp_path / name, "-o", tmp_path / "index")
    assert not (tmp_path / "index").exists()
    with pytest.raises(gribzarr.NotFoundError, match=cause):
        open_dataset(tmp_path / name)


def test_output_that_is_not_an_index_is_left_alone(tmp_path):
    source = write(tmp_path / "grib/a", message())
    for output in (source, source.parent):
        assert "not a gribzarr index" in refusal("index", source, "-o", output)
    assert [path.read_bytes() for path in source.parent.iterdir()] == [message()]


def test_unwritable_output(tmp_path):
    source = write(tmp_path / "a", message())
    with pytest.raises(gribzarr.StorageError, match="cannot write the index"):
        gribzarr.index(source, source / "index")


def test_index_from_a_newer_release(open_dataset, tmp_path):
    gribzarr.index(forecast(tmp_path / "grib"), tmp_path / "index")
    root = write(tmp_path / "index/gribzarr.json", b'{"format": "gribzarr", "version": 99}')
    with pytest.raises(gribzarr.BadIndexError, match="upgrade"):
        open_dataset(tmp_path / "index")
    assert "upgrade" in refusal("index", tmp_path / "grib", "-o", tmp_path / "index")
    assert b"99" in root.read_bytes()


def test_any_damage_to_an_index_is_an_error(tmp_path):
    gribzarr.index(forecast(tmp_path / "grib"), tmp_path / "index")
    for path in (tmp_path / "index").glob("*-*"):
        intact = path.read_bytes()
        for damaged in (intact[: len(intact) // 2], intact[:20] + bytes([intact[20] ^ 1]) + intact[21:]):
            path.write_bytes(damaged)
            with pytest.raises(gribzarr.GribzarrError, match="index"):
                open_by_engine(tmp_path / "index").load()
        path.write_bytes(intact)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"time_axis": "lead"}, "time_axis"),
        ({"dtype": "int16"}, "dtype"),
        ({"round_time": "soon"}, "soon"),
        ({"variables": []}, "empty"),
    ],
)
def test_bad_option(tmp_path, options, cause):
    with pytest.raises(gribzarr.UsageError, match=cause):
        gribzarr.index(write(tmp_path / "a", message()), **options)


CHANGES = {
    "gone": lambda path: path.unlink(),
    "cut": lambda path: write(path, path.read_bytes()[:-50]),
    "swapped": lambda path: write(path, message(2, step=3), message(1)),
    "rewritten": lambda path: write(path, message(8), message(9, step=3)),
}


@pytest.mark.parametrize("chunks", [None, {}])
@pytest.mark.parametrize("change", CHANGES)
def test_changed_source_is_an_error_that_names_it(open_dataset, tmp_path, change, chunks):
    source = write(tmp_path / "source.grib2", message(1), message(2, step=3))
    gribzarr.index(source, tmp_path / "index")
    ds = open_dataset(tmp_path / "index", chunks=chunks)
    CHANGES[change](source)
    with pytest.raises(gribzarr.SourceChangedError, match=r"source\.grib2"):
        ds.t.load()


def test_archive_and_index_move_together_or_apart(open_dataset, tmp_path):
    gribzarr.index(forecast(tmp_path / "old/grib"), tmp_path / "old/index")
    expected = open_by_engine(tmp_path / "old/index").t.values
    assert not np.isnan(expected).any()
    shutil.copytree(tmp_path / "old/index", tmp_path / "alone/deeper/index")
    assert_array_equal(open_dataset(tmp_path / "alone/deeper/index").t, expected)
    shutil.copytree(tmp_path / "old", tmp_path / "new", copy_function=shutil.copyfile)
    shutil.rmtree(tmp_path / "old")
    assert_array_equal(open_dataset(tmp_path / "new/index").t, expected)
    command("verify", tmp_path / "new/index")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf_8(tmp_path):
    path = write(tmp_path / os.fsdecode(b"m\xe9t\xe9o.grib"), message(7))
    assert held(path) == [7]
    assert list(gribzarr.index(tmp_path).fields().source) == [str(path)]
    assert ":TMP:500 mb:" in command("ls", path).stdout
    command("convert", path, path.with_suffix(".zarr"), "--json")
    assert (path.with_suffix(".zarr") / "zarr.json").is_file()
