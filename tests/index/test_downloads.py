"""Updates beside a downloader and beside other writers."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from fixtures import command, message, write
from servers import RangeServer, s3_server
from updating import Meanwhile, field, ignore_problems, once, update, values

import gribzarr


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write("grib/0", field(0))


def names(locations):
    return [location.rsplit("/", 1)[1] for location in locations]


DOWNLOADER = {
    "deletes": lambda: os.unlink("grib/1"),
    "renames": lambda: os.rename("grib/1", "grib/2"),
    "appends": lambda: write("grib/1", field(1, 2), field(2)[:50]),
    "starts again": lambda: write("grib/1", field(1, 2)[:50]),
}


@pytest.mark.parametrize("action", DOWNLOADER)
@pytest.mark.parametrize("is_remote", [False, True])
def test_a_file_that_changes_under_the_scan_is_left_for_the_next_update(tmp_path, action, is_remote):
    write("grib/1", field(1, 2))
    with RangeServer(tmp_path) as server:
        sources = [f"{server.url}/grib/{name}" for name in "01"] if is_remote else "grib"
        index = gribzarr.index(sources, "index", strict=True, executor=Meanwhile(once(DOWNLOADER[action])))
        assert (names(index.deferred), index.changes["added"]) == (["1"], 1)
        assert values("index") == {"t": [1]}
        write("grib/1", field(1, 2))
        gribzarr.index(sources, "index")
        assert values("index") == {"t": [1, 2]}


@pytest.mark.parametrize("options", [{}, {"seek_points": True}])
def test_a_file_that_vanishes_before_its_data_is_read_is_left_too(options):
    gribzarr.index("grib", "index", **options)
    write("grib/1", field(0), field(1))
    index = gribzarr.index("grib", "index", executor=Meanwhile(after=once(DOWNLOADER["deletes"])))
    assert (names(index.deferred), len(index.fields())) == (["1"], 1)


@ignore_problems
def test_with_no_next_update_a_vanished_file_is_a_problem():
    write("grib/1", field(1))
    index = gribzarr.index("grib", executor=Meanwhile(once(DOWNLOADER["deletes"])))
    assert names(problem.file for problem in index.problems) == ["1"]


def test_downloads_in_progress_are_counted_and_exclusions_obeyed():
    for name in ("1.part", "2.crdownload", "old/3"):
        write(f"grib/{name}", field(1)[:-5])
    done = command("index", "grib", "-o", "index", "--exclude", "old", "--strict")
    assert "1 new" in done.stdout
    assert "2 downloads in progress" in done.stdout
    with pytest.raises(gribzarr.UsageError, match="exclude"):
        gribzarr.open_store("index", exclude=["0"])


def test_files_that_have_gone_are_reported_and_then_pruned():
    for name in ("grib/1", "grib/sub/2", "other/3"):
        write(name, field(int(name[-1])))
    write("grib/log", b"text")
    gribzarr.index(["grib", "other"], "index")
    for name in ("grib/1", "grib/sub/2", "other/3", "grib/log"):
        os.unlink(name)
    assert names(gribzarr.index("grib", "index").gone) == ["1", "2"]
    assert names(gribzarr.index("gri[b]/?", "index").gone) == ["1"]
    assert gribzarr.index("grib/0", "index").gone == []
    assert "--prune" in command("index", "grib", "other", "-o", "index").stdout
    report = json.loads(command("index", "--prune", "-o", "index", "--json").stdout)
    assert (names(report["gone"]), report["removed"], report["fields"]) == (["1", "2", "3"], 3, 1)
    assert update([], "index", prune=True) == {}


def test_an_excluded_or_unreachable_file_is_not_pruned(tmp_path):
    with RangeServer(tmp_path) as server:
        gribzarr.index(["grib", f"{server.url}/{write('web', field(1))}"], "index")
        assert update("grib", "index", prune=True, exclude=["0"]) == {}
        server.tamper = lambda request: request.send_status(403)
        with pytest.raises(gribzarr.GribzarrError, match="403"):
            gribzarr.index([], "index", prune=True)
        server.tamper = lambda request: request.send_status(404)
        assert update([], "index", prune=True) == {"removed": 1}


def test_an_empty_folder_stops_only_a_first_run():
    os.mkdir("empty")
    with pytest.raises(gribzarr.NotFoundError, match="empty"):
        gribzarr.index("empty", "index")
    gribzarr.index("grib", "index")
    assert "folder is empty" in command("index", "empty", "-o", "index").stderr
    with pytest.raises(gribzarr.NotFoundError, match="no such file"):
        gribzarr.index(["grib", "mistyped"], "index")


@pytest.mark.parametrize("length", [0, 3, 12, 100])
def test_a_first_file_that_is_half_written(length):
    with pytest.raises(gribzarr.GribzarrError, match="still being written"):
        gribzarr.index(write("new/a.grib2", field()[:length]).parent, "index")


def test_waiting_is_not_advised_for_what_it_cannot_mend():
    with pytest.raises(gribzarr.GribzarrError, match="7z") as raised:
        gribzarr.index([write(name, b"7z\xbc\xaf\x27\x1c" + bytes(99)) for name in "ab"], "index")
    assert "still being written" not in str(raised.value)


def test_a_shell_may_list_a_download_that_is_then_renamed():
    gribzarr.index("grib", "index")
    assert "1.part" in command("index", "grib/0", "grib/1.part", "-o", "index").stderr


def test_a_preallocated_file_is_filled_within_one_tick_of_the_clock():
    rest = b"".join(field(hour) for hour in range(2, 200))
    path = write("grib/1", field(1), bytes(len(rest)))
    written = path.stat().st_mtime_ns
    gribzarr.index("grib", "index")
    os.utime(write(path, field(1), rest), ns=(written, written))
    assert len(gribzarr.index("grib", "index").fields()) == 200


def test_a_file_that_is_being_written_again_in_place_is_not_misread():
    whole = message(np.arange(1200.0).reshape(30, 40))
    gribzarr.index(write("a", whole), "index")
    write("a", whole[:-500], bytes(500))
    with pytest.raises(gribzarr.SourceChangedError, match="lost its end"):
        values("index")


@pytest.fixture(params=["disk", "bucket"])
def place(request, tmp_path):
    """An index's location, and the options that reach it."""
    if request.param == "disk":
        yield "index", {}
        return
    pytest.importorskip("moto")
    with s3_server() as (client, options):
        client.create_bucket(Bucket="bucket")
        yield f"s3://bucket/{tmp_path.name}", {"storage_options": options, "allow": ["."]}


@pytest.mark.parametrize("rescan", [False, True])
def test_a_backfill_scans_each_file_once_beside_a_feed(place, rescan):
    output, options = place
    gribzarr.index(["grib", write("old", field(1))], output, **options)
    for hour in range(100, 104):
        write(f"archive/{hour}", field(hour))

    def feed(task):
        gribzarr.index(write(f"live/{task}", field(200 + task)), output, remove="old", **options)

    scanner = Meanwhile(feed)
    index = gribzarr.index("archive", output, remove="grib", rescan=rescan, executor=scanner, **options)
    assert scanner.tasks == 4 + rescan
    expected = [*range(100, 104), *range(scanner.tasks)]
    assert sorted(map(int, names(index.fields().source))) == sorted(expected)
    assert len(gribzarr.index(output, **options).fields()) == len(expected)


FORK_WHILE_WAITING = """
import glob, os, threading, time, gribzarr
threading.Thread(target=gribzarr.index, args=("grib", "index"), daemon=True).start()
def lock_files():
    return [path for path in glob.glob("/proc/self/fd/*") if os.path.realpath(path).endswith(".lock")]
while not lock_files():
    time.sleep(0.01)
time.sleep(0.05)
if os.fork() == 0:
    os._exit(len(lock_files()))
os._exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""
WAIT = "import gribzarr\ntry: gribzarr.index('grib', 'index')\nexcept KeyboardInterrupt: print('stopped')"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_wait_for_the_lock_hears_ctrl_c_and_no_child_inherits_the_lock():
    import fcntl

    with open(write("index/.lock"), "wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        writer = subprocess.Popen([sys.executable, "-c", WAIT], stdout=subprocess.PIPE, text=True)
        while not any(Path("index").glob("snapshot-*")) and writer.poll() is None:
            time.sleep(0.01)
        writer.send_signal(signal.SIGINT)
        assert writer.communicate(timeout=20)[0] == "stopped\n"
        assert subprocess.run([sys.executable, "-c", FORK_WHILE_WAITING], timeout=20).returncode == 0


def test_seek_points_can_be_added_though_a_file_has_gone():
    gribzarr.index(write("grib/1", field(1)).parent, "index")
    os.unlink("grib/1")
    assert names(gribzarr.index([], "index", seek_points=True).gone) == ["1"]


@pytest.mark.parametrize("output", ["index", "s3://rolling/index", "s3://rolling/grib/index"])
def test_objects_that_have_gone_from_a_bucket(output):
    pytest.importorskip("moto")
    with s3_server() as (client, options):
        client.create_bucket(Bucket="rolling")
        for key in client.list_objects(Bucket="rolling").get("Contents", []):
            client.delete_object(Bucket="rolling", Key=key["Key"])
        for hour in range(3):
            client.put_object(Bucket="rolling", Key=f"grib/{hour}", Body=field(hour))
        gribzarr.index("s3://rolling/grib/", output, storage_options=options)
        client.delete_object(Bucket="rolling", Key="grib/1")
        for source in ("s3://rolling/grib", "s3://rolling/grib/", "s3://rolling/gr*/?"):
            assert gribzarr.index(source, output, storage_options=options).gone == ["s3://rolling/grib/1"]
        changes = update([], output, prune=True, rescan=True, storage_options=options)
        assert changes == {"changed": 2, "removed": 1}


def test_a_rescan_with_a_filter_that_nothing_passes_names_it():
    write("grib/1", field(1))
    gribzarr.index("grib", "index", steps=0)
    with pytest.raises(gribzarr.GribzarrError, match="nope"):
        gribzarr.index([], "index", rescan=True, variables="nope")
    assert len(gribzarr.index([], "index", rescan=True, match=".").fields()) == 2


def test_an_index_that_has_lost_its_root_says_so():
    gribzarr.index("grib", "index")
    os.unlink("index/gribzarr.json")
    with pytest.raises(gribzarr.NotFoundError, match="lost its gribzarr"):
        values("index")
    assert update("grib", "index") == {"added": 1}
