"""Which files a folder or glob gives."""

import pytest
from fixtures import message, write
from servers import s3_server

import gribzarr

UNFINISHED = [
    "b.grib2.part",
    "c.crdownload",
    "d.grib2.5aB3c0De",
    ".e.grib2.Xy3ZqP",
    "f",
    "f.aria2",
    "g.tmp/g",
]


def names(source, **options):
    return sorted(path.rsplit("/", 1)[1] for path in gribzarr.index(source, **options).fields().source)


def fill(folder, files):
    for step, name in enumerate(files):
        write(folder / name, message(step, step=step))


def test_downloads_in_progress_are_passed_over(tmp_path):
    fill(tmp_path / "run", ["a.20240101", *UNFINISHED])
    write(tmp_path / "run" / "b.grib2")
    assert names(tmp_path, strict=True) == names(tmp_path / "*/*") == ["a.20240101"]


def test_a_bucket_is_listed_by_the_same_rules():
    pytest.importorskip("moto")
    with s3_server() as (client, options):
        client.create_bucket(Bucket="listed")
        for step, name in enumerate(["a", "old/a", *UNFINISHED]):
            client.put_object(Bucket="listed", Key=f"run/{name}", Body=message(step, step=step))
        assert names("s3://listed/run", exclude="old", storage_options=options) == ["a"]


def test_a_download_in_progress_is_read_when_asked_for(tmp_path):
    fill(tmp_path, ["a.part"])
    assert names(tmp_path / "a.part") == names(tmp_path / "*.part") == ["a.part"]
    with pytest.raises(gribzarr.NotFoundError, match="downloads in progress"):
        gribzarr.index(tmp_path)


@pytest.mark.parametrize("exclude", ["old", "b*", "data/old/*", "old/b[[]1]", ["x", "b[1]"]], ids=str)
def test_exclude(exclude, tmp_path, monkeypatch):
    fill(tmp_path / "old[1]" / "data", ["a", "old/b[1]"])
    monkeypatch.chdir(tmp_path / "old[1]")
    assert names("data", exclude=exclude) == ["a"]


def test_brackets_that_exist_are_taken_literally(tmp_path):
    fill(tmp_path, ["run[1]/a[0]", "run[1]/a0", "run1/b"])
    assert names(tmp_path / "run[1]" / "a[0]") == ["a[0]"]
    assert names(tmp_path / "run[1]") == names(tmp_path / "run[1]" / "*") == ["a0", "a[0]"]
    gribzarr.index(tmp_path / "run[1]", tmp_path / "index")
    index = gribzarr.index([], tmp_path / "index", remove=tmp_path / "run[1]" / "*0")
    assert len(index.fields()) == 1
