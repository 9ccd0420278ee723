"""The index's folder: what may be deleted there, how it grows, and what damage to it gives."""

import itertools
import json
import os
import pickle
import shutil
import subprocess
import sys

import pytest
import xarray as xr
from conftest import open_by_engine
from fixtures import command, write
from servers import s3_server
from updating import field, update, values

import gribzarr

HASH = "0a" * 16
USERS_FILES = [
    f"era5-{HASH}.grib",
    f"fields-{HASH}.parquet",
    f"2026/snapshot-{HASH}.json.zst",
    ".tmpAb12Cd",
    ".tmp/notes.txt",
    ".lock",
    "old/.lock",
]


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def age(folder):
    for path in folder.rglob("*"):
        os.utime(path, (0, 0))


@pytest.mark.parametrize("name", [*USERS_FILES, "gribzarr.json"])
@pytest.mark.parametrize("rescan", [False, True])
def test_no_index_is_started_beside_another_file(tmp_path, name, rescan):
    mine = write(tmp_path / "out" / name, b"{}")
    before = sorted(mine.parent.iterdir())
    with pytest.raises(gribzarr.BadIndexError, match=f"not a gribzarr index.*{name.split('/')[0]}"):
        gribzarr.index(write("a", field()), "out", rescan=rescan)
    assert (mine.read_bytes(), sorted(mine.parent.iterdir())) == (b"{}", before)


def test_only_an_empty_folder_is_free(tmp_path):
    (tmp_path / "out/empty").mkdir(parents=True)
    with pytest.raises(gribzarr.BadIndexError, match="empty/"):
        gribzarr.index(write("a", field()), "out")
    assert update("a", "out/empty") == {"added": 1}


def test_no_index_is_started_among_a_buckets_objects():
    pytest.importorskip("moto")
    with s3_server() as (client, options):
        client.create_bucket(Bucket="bucket")
        for number, name in enumerate(USERS_FILES):
            client.put_object(Bucket="bucket", Key=f"{number}/{name}", Body=b"mine")
            with pytest.raises(gribzarr.BadIndexError, match="not a gribzarr index"):
                gribzarr.index(write("a", field()), f"s3://bucket/{number}", storage_options=options)


def test_only_the_indexs_own_leftovers_are_deleted(tmp_path):
    index, parts = tmp_path / "index", []
    for hour in (0, 1, 2):
        gribzarr.index(write(f"{hour}.grib2", field(hour)), f"index{hour or ''}")
        parts.append(index / next(tmp_path.glob(f"index{hour or ''}/fields-*")).name)
    opened = open_by_engine(index)
    # As writers that died would have left them.
    old = shutil.copy(tmp_path / "index1" / parts[1].name, index)
    draft = write(index / "gribzarr-draft-Ab12Cd34.tmp", b"half")
    mine = [write(index / name, b"mine") for name in USERS_FILES]
    age(index)
    recent = shutil.copy(tmp_path / "index2" / parts[2].name, index)
    gribzarr.index(write("new", field(9)), index, remove="0.grib2")
    assert [os.path.exists(path) for path in (old, draft, recent)] == [False, False, True]
    assert all(path.read_bytes() == b"mine" for path in mine)
    assert opened.t[..., 0, 0].item() == 1


def test_a_first_run_that_left_no_root_can_be_run_again(tmp_path):
    gribzarr.index(write("a", field()), "index")
    (tmp_path / "index/gribzarr.json").unlink()
    assert update("a", "index") == {"added": 1}


def test_small_updates_cost_little_and_every_version_stays(tmp_path):
    sizes, pickles = {}, {}
    for count in range(1, 129):
        index = gribzarr.index(write(f"grib/{count}", field(count)), "index")
        if count % 32 == 0:
            sizes[count] = sum(path.stat().st_size for path in (tmp_path / "index").iterdir())
            pickles[count] = pickle.dumps(gribzarr.open_store(index))
    assert sizes[128] < 128 * 2500
    assert sizes[128] - sizes[96] < 1.5 * (sizes[64] - sizes[32])
    age(tmp_path / "index")
    gribzarr.index(write("grib/last", field(0)), "index")
    for count, pickled in pickles.items():
        assert xr.open_zarr(pickle.loads(pickled), chunks=None).t.count() == count * 40


def test_an_update_that_writes_raises_the_format(tmp_path):
    gribzarr.index(write("a", field()), "index")
    root = tmp_path / "index/gribzarr.json"
    root.write_text(json.dumps(json.loads(root.read_text()) | {"version": 1}))
    gribzarr.index("a", "index")
    assert json.loads(root.read_text())["version"] == 1
    gribzarr.index(write("b", field(1)), "index")
    assert json.loads(root.read_text())["version"] == 2


DAMAGE = {
    "cut": lambda path: os.truncate(path, 20),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": lambda path: path.unlink(),
}


@pytest.mark.parametrize(
    ("kind", "damage"), [*itertools.product(["fields-*", "files-*", "snapshot-*"], DAMAGE), ("*.json", "cut")]
)
def test_the_advice_for_a_damaged_index_works(tmp_path, kind, damage):
    gribzarr.index(write("grib/a", field()).parent, "index")
    DAMAGE[damage](next(tmp_path.glob(f"index/{kind}")))
    with pytest.raises(gribzarr.BadIndexError, match="--rescan SOURCES -o INDEX"):
        values("index")
    with pytest.raises(gribzarr.BadIndexError, match="--rescan"):
        gribzarr.index("grib", "index")
    gribzarr.index("grib", "index", rescan=True)
    assert values("index") == {"t": [1]}


CUT_WHILE_MAPPED = """
import glob, os, gribzarr
index = gribzarr.index("index")
index.fields()
os.truncate(glob.glob("index/fields-*")[0], 0)
try:
    gribzarr.index("index").fields()
except gribzarr.BadIndexError:
    print("at opening")
try:
    index.fields()
except gribzarr.BadIndexError:
    print("while open")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="a mapped file cannot be cut")
def test_a_part_that_is_cut_while_mapped_is_an_error():
    command("index", write("a", field()), "-o", "index")
    done = subprocess.run([sys.executable, "-c", CUT_WHILE_MAPPED], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "at opening\nwhile open\n"), done.stderr
