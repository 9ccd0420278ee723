"""`gribzarr info` and `verify`, and what all commands share."""

import json
import os
import re
import subprocess
import sys

import pytest
from fixtures import command, forecast, message, ramp, write

import gribzarr


def report(*arguments, status=0):
    done = command(*arguments, "--json", check=False)
    assert done.returncode == status, done.stderr
    return json.loads(done.stdout)


def test_info_shows_variables_axes_grids_holes_and_problems(tmp_path):
    write(forecast(tmp_path) / "t06.f006.grib2", message(dataTime=600, step=6), message()[:-9])
    text = command("info", tmp_path).stdout
    assert "11 fields in 6 files" in text
    assert re.search(r"t +Temperature.* \[K\]; 1 of 12 fields missing", text)
    assert re.search(r"step +3 +0h 3h 6h", text)
    assert re.search(r"isobaricInhPa +2 +850 500", text)
    assert "5 x 8" in text
    assert re.search(r"Problems\n.*t06\.f006\.grib2, offset \d+", text)
    (variable,) = report("info", tmp_path)["variables"]
    assert (variable["shape"], variable["missing"]) == ([2, 3, 2, 5, 8], 1)


def test_valid_time_is_suggested_only_where_it_is_denser(tmp_path):
    assert report("info", forecast(tmp_path / "forecast"))["notes"] == []
    for hour in range(6):
        forecast(tmp_path / "sparse", runs=[hour], steps=[hour])
    assert "--time-axis valid" in command("index", tmp_path / "sparse", "-o", tmp_path / "index").stdout


def test_verify_finds_missing_and_changed_sources(tmp_path):
    grib = forecast(tmp_path / "grib")
    gribzarr.index(grib, tmp_path / "index")
    os.utime(grib / "t06.f000.grib2", (0, 0))
    clean = report("verify", tmp_path / "index")
    assert not any(clean[kind] for kind in ("missing", "changed", "unreadable", "gaps", "problems"))
    assert [os.path.basename(it["file"]) for it in clean["modified"]] == ["t06.f000.grib2"]
    (grib / "t00.f000.grib2").unlink()
    write(grib / "t00.f003.grib2", message(1))
    write(grib / "t00.f006.grib2", message(1), message(2))
    found = report("verify", tmp_path / "index", status=1)
    names = {kind: [os.path.basename(it["file"]) for it in found[kind]] for kind in ("missing", "changed")}
    assert names == {"missing": ["t00.f000.grib2"], "changed": ["t00.f003.grib2", "t00.f006.grib2"]}
    assert found["modified"] == clean["modified"]


def test_verify_follows_a_rename_once_it_is_indexed(tmp_path):
    grib = forecast(tmp_path / "grib")
    gribzarr.index(grib, tmp_path / "index")
    (grib / "t00.f000.grib2").rename(grib / "renamed")
    assert len(report("verify", tmp_path / "index", status=1)["missing"]) == 1
    gribzarr.index(grib, tmp_path / "index")
    found = report("verify", tmp_path / "index", "--strict", "--deep")
    assert [os.path.basename(it["file"]) for it in found["renamed"]] == ["t00.f000.grib2"]


def test_deep_verify_decodes(tmp_path):
    encoded = message(ramp(0, (40, 40)), packing="grid_png")
    path = write(tmp_path / "a", message(), encoded[:-60] + bytes(40) + encoded[-20:])
    assert report("verify", path)["unreadable"] == []
    assert [it["offset"] for it in report("verify", path, "--deep", status=1)["unreadable"]] == [
        len(message())
    ]


def gaps(folder):
    return [(gap["time"], gap["step"], gap["member"]) for gap in report("verify", folder)["gaps"]]


def test_gaps_in_runs_and_steps(tmp_path):
    forecast(tmp_path, runs=(0, 6, 18, 24), steps=(0, 3, 9, 12))
    (tmp_path / "t06.f003.grib2").unlink()
    assert gaps(tmp_path) == [
        (None, "6h", None),
        ("2026-01-01T12:00", None, None),
        ("2026-01-01T06:00", "3h", None),
    ]
    assert command("verify", tmp_path, "--strict", check=False).returncode == 1


def test_gaps_in_members(tmp_path):
    for number in (0, 1, 3):
        steps = (0,) if number == 1 else (0, 3)
        forecast(tmp_path / str(number), [0], steps, productDefinitionTemplateNumber=1, number=number)
    assert gaps(tmp_path) == [(None, None, 2), ("2026-01-01T00:00", "3h", 1)]


def test_usual_patterns_are_not_gaps(tmp_path):
    forecast(tmp_path / "hours", runs=(0, 24), steps=(0, 1, 2, 3, 6, 9))
    forecast(tmp_path / "hours", runs=(12, 36), steps=(0, 1, 2))
    assert gaps(tmp_path / "hours") == []
    months = [message(dataDate=20260001 + 100 * month) for month in (1, 2, 3, 5, 6)]
    assert gaps(write(tmp_path / "months", *months)) == [("2026-04-01T00:00", None, None)]


def test_every_command_has_an_example():
    names = re.findall(r"^  ([a-z]+) ", command("--help").stdout.split("Options:")[0], re.MULTILINE)
    assert set(names) >= {"index", "info", "ls", "verify", "export", "convert", "serve", "extract"}
    for name in set(names) - {"help"}:
        assert re.search(rf"Examples?:\n.*gribzarr {name} ", command(name, "--help").stdout)


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX pipe")
def test_closed_output_is_no_error(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    line = [sys.executable, "-m", "gribzarr", "ls", forecast(tmp_path)]
    done = subprocess.run(line, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")
