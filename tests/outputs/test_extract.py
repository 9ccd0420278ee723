"""`gribzarr extract` writes GRIB that ecCodes reads alike, and harms nothing."""

import gzip
import json
import subprocess
import sys

import numpy as np
import pytest
from fixtures import command, forecast, message, multi_field, ramp, reference, write
from servers import RangeServer

import gribzarr

FIELDS = [
    message(1),
    message(2, edition=1, level=850, paramId=130),
    message(3, paramId=131),
    message(4, level=850, step=6),
]


@pytest.fixture
def source(tmp_path):
    return write(tmp_path / "in.grib", b"TTAA00 KWBC\r\r\n", b"\0\0\0".join(FIELDS))


def test_chosen_messages_are_copied_in_order(source, tmp_path):
    done = command("extract", source, "--match", ":TMP:850 mb", "-o", tmp_path / "new" / "out.grib", "--json")
    assert (tmp_path / "new" / "out.grib").read_bytes() == FIELDS[1] + FIELDS[3]
    assert json.loads(done.stdout) == {"fields": 2, "bytes": len(FIELDS[1] + FIELDS[3])}


def test_standard_output(source):
    line = [sys.executable, "-m", "gribzarr", "extract", source, "--variables", "u", "-o", "-"]
    assert subprocess.run(line, capture_output=True, check=True).stdout == FIELDS[2]


def test_a_sub_field_stands_alone_with_its_bitmap(tmp_path):
    u, v = (np.where(ramp(0) < 0.1, np.nan, ramp(base)) for base in (10, 20))
    both = multi_field(message(u, paramId=131), message(v, paramId=132), reuse_bitmap=True)
    assert gribzarr.extract(write(tmp_path / "uv.grib2", both), tmp_path / "v.grib2", variables="v") == 1
    written = (tmp_path / "v.grib2").read_bytes()
    assert written == message(v, paramId=132)
    np.testing.assert_array_equal(reference(written), v.ravel())


def test_from_a_server_and_from_a_compressed_file(source, tmp_path):
    packed = write(tmp_path / "in.grib.gz", gzip.compress(source.read_bytes()))
    with RangeServer(tmp_path) as server:
        for origin in (f"{server.url}/in.grib", packed):
            gribzarr.extract(origin, tmp_path / "out.grib", levels=500, overwrite=True)
            assert (tmp_path / "out.grib").read_bytes() == FIELDS[0] + FIELDS[2]


def test_from_an_index_of_many_files(tmp_path):
    index = gribzarr.index(forecast(tmp_path / "runs"), tmp_path / "runs.gribzarr")
    wanted = b"".join(path.read_bytes() for path in sorted(tmp_path.glob("runs/*.f003.grib2")))
    for origin in (index, tmp_path / "runs.gribzarr"):
        assert gribzarr.extract(origin, tmp_path / "out.grib2", steps=3, overwrite=True) == 4
        assert (tmp_path / "out.grib2").read_bytes() == wanted


def test_more_fields_than_one_wave_keep_their_order(tmp_path):
    whole = write(tmp_path / "in.grib2", *[FIELDS[0], FIELDS[2], FIELDS[3]] * 3000)
    assert gribzarr.extract(whole, tmp_path / "out.grib2", variables="t") == 6000
    assert (tmp_path / "out.grib2").read_bytes() == (FIELDS[0] + FIELDS[3]) * 3000


def test_an_existing_file_is_kept_unless_asked(source, tmp_path):
    output = write(tmp_path / "out.grib", b"precious")
    done = command("extract", source, "-o", output, check=False)
    assert (done.returncode, output.read_bytes()) == (2, b"precious")
    assert "overwrite" in done.stderr
    command("extract", source, "-o", output, "--overwrite")
    assert output.read_bytes() == b"".join(FIELDS)


def test_a_source_is_never_replaced(tmp_path):
    index = gribzarr.index(forecast(tmp_path / "runs"))
    unchosen = tmp_path / "runs" / "t00.f000.grib2"
    before = unchosen.read_bytes()
    (tmp_path / "link").symlink_to(unchosen)
    for origin in (index, tmp_path / "runs"):
        for output in (unchosen, tmp_path / "link"):
            with pytest.raises(gribzarr.UsageError, match="one of the sources"):
                gribzarr.extract(origin, output, steps=6, overwrite=True)
    assert unchosen.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "output", "flags"),
    [
        ("extract", "index/gribzarr.json", ["--overwrite"]),
        ("extract", "link/new/a.grib", []),
        ("extract", "dangling.json", []),
        ("export", "index/a.json", []),
        ("export", "dangling.json", []),
        ("convert", "link/a.zarr", []),
        ("convert", "new/../index/a.zarr", []),
    ],
)
def test_nothing_is_written_into_the_index(source, tmp_path, name, output, flags):
    def contents():
        return {path: path.is_file() and path.read_bytes() for path in (tmp_path / "index").rglob("*")}

    gribzarr.index(source, tmp_path / "index")
    (tmp_path / "link").symlink_to("index")
    (tmp_path / "dangling.json").symlink_to("index/a.json")
    before = contents()
    done = command(name, "index", "-o", output, *flags, check=False, cwd=tmp_path)
    assert (done.returncode, contents()) == (2, before)
    assert "in the index" in done.stderr


def test_a_failure_leaves_the_old_output_and_nothing_else(source, tmp_path):
    index, output = gribzarr.index(source), write(tmp_path / "out.grib", b"old")
    with pytest.raises(gribzarr.NotFoundError, match="no field passes"):
        gribzarr.extract(index, output, levels=1, overwrite=True)
    source.write_bytes(source.read_bytes()[:-100])
    with pytest.raises(gribzarr.SourceChangedError, match=r"in\.grib"):
        gribzarr.extract(index, output, overwrite=True)
    assert output.read_bytes() == b"old"
    assert sorted(tmp_path.iterdir()) == [source, output]


@pytest.mark.parametrize("name", ["ls", "extract"])
def test_help_has_an_example(name):
    assert f"\n  gribzarr {name} " in command(name, "--help").stdout
