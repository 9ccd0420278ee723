"""zip, tar, xz and zstd, alone and inside one another: all is read, or is a problem that names its cause."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import warnings
import zipfile

import numcodecs
import numpy as np
import pytest
import xarray as xr
from fixtures import command, message, reference, write
from numpy.testing import assert_array_equal
from servers import RangeServer

import gribzarr

pytestmark = pytest.mark.filterwarnings("ignore::gribzarr.GribzarrWarning")

NOISE = np.random.default_rng(0)
STEPS = [message(NOISE.random((30, 40)), step=step) for step in range(4)]
ALL = b"".join(STEPS)
zstd = numcodecs.Zstd(checksum=True).encode


class Pipe(io.BytesIO):
    """A zip that is written here has its lengths after its data, as a streaming server's has."""

    def tell(self):
        raise OSError


def zipped(files, method=zipfile.ZIP_DEFLATED, zip64=False, out=io.BytesIO):
    buffer = out()
    with warnings.catch_warnings(action="ignore"), zipfile.ZipFile(buffer, "w", method) as container:
        for name, content in files:
            with container.open(name, "w", force_zip64=zip64) as file:
                file.write(content)
    return buffer.getvalue()


def tarred(files, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as container:
        for name, content in files:
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            container.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def each(wrap=bytes, name="{}.grib"):
    return [(name.format(at), wrap(step)) for at, step in enumerate(STEPS)]


def patched(content, offset, new):
    return content[:offset] + new + content[offset + len(new) :]


def assert_holds(source, steps=range(4), **options):
    values = xr.open_dataset(source, engine="gribzarr", **options).t.values
    assert_array_equal(values.reshape(len(steps), -1), [reference(STEPS[step]) for step in steps])


OTHERS = [("README", b"Some GRIB files\n" * 99), ("empty", b""), ("__MACOSX/._0.grib", bytes(99))]
FORMS = {
    "xz": lambda: lzma.compress(ALL),
    "xz-streams": lambda: bytes(4).join(map(lzma.compress, STEPS)),
    "zstd": lambda: zstd(ALL),
    "zstd-frames": lambda: b"".join(b"\x50\x2a\x4d\x18\4\0\0\0skip" + zstd(step) for step in STEPS),
    "gzip-twice": lambda: gzip.compress(gzip.compress(ALL)),
    "zip": lambda: zipped([*OTHERS, ("data.grib", ALL)]),
    "zip-stored": lambda: zipped(OTHERS + each(), zipfile.ZIP_STORED),
    "zip-bzip2": lambda: zipped(each(), zipfile.ZIP_BZIP2),
    "zip-lzma": lambda: zipped(each(), zipfile.ZIP_LZMA),
    # Deflate with no match of the longest length, as in noise, is Deflate64 too.
    "zip-deflate64": lambda: re.sub(rb"(?s)(PK\x01\x02.{6})\x08", rb"\1\t", zipped(each())),
    "zip64": lambda: zipped(each(), zip64=True),
    "zip-streamed": lambda: zipped(each(), out=Pipe),
    "zip-one-name": lambda: zipped(each(name="data.grib")),
    "zip-of-gzip": lambda: zipped(each(gzip.compress)),
    "zip-of-tgz": lambda: zipped([("a.tgz", gzip.compress(tarred(each(bz2.compress))))]),
    "tar": lambda: tarred(each(name="GRIB{}") + OTHERS),
    "tar-gnu": lambda: tarred(each(name="long/" * 40 + "{}"), tarfile.GNU_FORMAT),
    "tar-joined": lambda: tarred(each()[:2]) + tarred(each()[2:]),
    "tar-mixed": lambda: tarred(
        zip("abcd", [STEPS[0], zstd(STEPS[1]), STEPS[2], lzma.compress(STEPS[3])], strict=True)
    ),
    "tar-of-tars": lambda: tarred([("a", tarred(each(gzip.compress)[:2])), ("b", zipped(each()[2:]))]),
    "tar-gzip-after-a-manual": lambda: gzip.compress(tarred([("manual.pdf", bytes(3 << 20)), *each()])),
    "tar-xz": lambda: lzma.compress(tarred(each())),
    "tar-zstd": lambda: zstd(tarred(each(gzip.compress))),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_like_the_plain_file(form, tmp_path):
    write(tmp_path / "in" / "download", FORMS[form]())
    index = gribzarr.index(tmp_path / "in", tmp_path / "index", strict=True)
    assert index.fields().offset.is_unique
    assert_holds(tmp_path / "index")
    with RangeServer(tmp_path / "in") as server:
        assert_holds(f"{server.url}/download", strict=True)


@pytest.mark.parametrize("form", ["xz", "zip", "zip-stored", "tar-mixed", "tar-of-tars", "tar-xz"])
def test_every_command_takes_containers(form, tmp_path):
    index = tmp_path / "index"
    gribzarr.index(write(tmp_path / "download", FORMS[form]()), index, seek_points=True)
    command("verify", "--deep", "--strict", index)
    command("extract", index, "-o", tmp_path / "out.grib")
    assert sorted((tmp_path / "out.grib").read_bytes().split(b"GRIB")) == sorted(ALL.split(b"GRIB"))
    command("export", index, tmp_path / "out.json")
    values = xr.open_zarr(f"reference::{tmp_path / 'out.json'}", chunks=None).t.values
    assert_array_equal(values.reshape(4, -1), list(map(reference, STEPS)))


@pytest.mark.parametrize(
    "wrap",
    [zstd, lambda step: zipped([("a", step)]), lambda step: gzip.compress(tarred([("GRIB\0\0\0\2", step)]))],
)
def test_an_export_of_one_wrapped_field(wrap, tmp_path):
    command("export", write(tmp_path / "download", wrap(STEPS[0])), tmp_path / "out.json")
    values = xr.open_zarr(f"reference::{tmp_path / 'out.json'}", chunks=None).t.values
    assert_array_equal(values.ravel(), reference(STEPS[0]))


def test_a_container_that_is_replaced_is_noticed_and_indexed_again(tmp_path):
    path = write(tmp_path / "in.zip", zipped(each()[:2]))
    gribzarr.index(path, tmp_path / "index")
    assert_holds(tmp_path / "index", [0, 1])
    os.utime(write(path, zipped(each()[::-1])), (2e9, 2e9))
    with pytest.raises(gribzarr.SourceChangedError, match=r"in\.zip"):
        assert_holds(tmp_path / "index", [0, 1])
    assert gribzarr.index(path, tmp_path / "index").changes["changed"] == 1
    assert_holds(tmp_path / "index")


@pytest.mark.parametrize(
    "wrap", [tarred, lambda files: zipped(files, zipfile.ZIP_STORED)], ids=["tar", "zip"]
)
def test_plain_inner_files_are_read_by_range(wrap, tmp_path):
    large = [message(NOISE.random((500, 600)), step=step) for step in range(6)]
    size = write(tmp_path / "order", wrap([(str(at), it) for at, it in enumerate(large)])).stat().st_size
    with RangeServer(tmp_path) as server:
        dataset = xr.open_dataset(f"{server.url}/order", engine="gribzarr")
        assert server.bytes_sent < size / 50
        assert len(server.requests) <= len(large) + 4
        assert_array_equal(dataset.t.isel(step=3).values.ravel(), reference(large[3]))
        assert server.bytes_sent < size / 5


def test_many_small_inner_files_take_few_requests(tmp_path):
    write(tmp_path / "order", tarred(each(gzip.compress) * 100))
    with RangeServer(tmp_path) as server:
        # The filter spares the repeats from being compared, which would fetch them.
        with pytest.raises(gribzarr.NotFoundError, match="filters"):
            gribzarr.index(f"{server.url}/order", steps="99")
        assert len(server.requests) < 25


def cut_in(content, name):
    """`content`, cut in the data of its inner file `name`."""
    return content[: content.index(name) + 1500]


def with_zip_field(offset, new):
    """A zip, with a field of the directory's entry for `2.grib` replaced."""
    content = zipped(each())
    return patched(content, content.rindex(b"2.grib") - 46 + offset, new)


def flipped(content, offset):
    return patched(content, offset, bytes([content[offset] ^ 1]))


TAR = tarred(each())
FAULTS = {
    "zip-cut": (lambda: cut_in(zipped(each()), b"2.grib"), [0, 1], "in 2.grib: .*cut short"),
    "zip-deflate64-cut": (lambda: patched(zipped([("a", ALL)])[:-1500], 8, b"\t"), [0, 1, 2], "cut short"),
    "zip-stored-cut": (lambda: cut_in(zipped(each(), 0), b"2.grib"), [0, 1], "in 2.grib: .*cut short"),
    "zip-no-directory": (lambda: zipped(each())[:-30], range(4), "zip is cut short.* after 3.grib"),
    "zip-streamed-cut": (lambda: zipped(each(), out=Pipe)[:-30], [0], "zip is cut short.* after 0.grib"),
    "zip-encrypted": (lambda: with_zip_field(8, b"\1"), [0, 1, 3], "in 2.grib: it is encrypted"),
    "zip-ppmd": (lambda: with_zip_field(10, b"\x62"), [0, 1, 3], "in 2.grib: its compression"),
    "zip-checksum": (lambda: with_zip_field(16, b"oops"), [0, 1, 3], "in 2.grib: .*checksum"),
    "zip-overlap": (lambda: with_zip_field(42, bytes(4)), [0, 1, 3], "in 2.grib: .*overlaps"),
    "zip-then-plain": (lambda: zipped(each()[:3]) + STEPS[3], [0, 1, 2], "plain messages follow the zip"),
    "plain-then-zip": (lambda: STEPS[0] + zipped(each()[1:]), [0], "follows plain messages"),
    "tar-cut": (lambda: cut_in(TAR, b"2.grib"), [0, 1], "in 2.grib: .*cut short"),
    "tar-cut-between": (lambda: TAR[: TAR.index(b"2.grib")], [0, 1], "tar is cut short.* after 1.grib"),
    "tar-cut-in-a-header": (lambda: TAR[: TAR.index(b"2.grib") + 9], [0, 1], "tar is cut short"),
    "tar-bad-header": (lambda: flipped(TAR, TAR.index(b"2.grib")), range(4), "damaged header"),
    "tar-gzip-cut": (lambda: gzip.compress(TAR)[:-1500], [0, 1, 2], "in 3.grib: .*cut short"),
    "tar-bad-message": (
        lambda: tarred([*each()[:3], ("x/y", STEPS[3][:-9])]),
        [0, 1, 2],
        "in x/y: .*cut short",
    ),
    "tar-of-7z": (lambda: tarred([*each(), ("a.7z", b"7z\xbc\xaf\x27\x1c")]), range(4), "in a.7z: .*7z"),
    "xz-cut": (lambda: b"".join(map(lzma.compress, STEPS))[:-1500], [0, 1, 2], "cut short"),
    "zstd-cut": (lambda: b"".join(map(zstd, STEPS))[:-1500], [0, 1, 2], "cut short"),
    "xz-corrupt": (lambda: flipped(b"".join(map(lzma.compress, STEPS)), -1500), [0, 1, 2], "corrupt"),
    "zstd-corrupt": (lambda: flipped(b"".join(map(zstd, STEPS)), -1500), [0, 1, 2], "corrupt"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_what_cannot_be_read_is_one_problem(fault, tmp_path):
    content, kept, cause = FAULTS[fault]
    path = write(tmp_path / "download", content())
    with pytest.warns(gribzarr.GribzarrWarning, match=cause):
        (problem,) = gribzarr.index(path, tmp_path / "index").problems
    assert problem.file == str(path)
    assert_holds(tmp_path / "index", kept)


def packed_often():
    content = STEPS[1]
    for _ in range(20):
        content = zipped([("z", content)])
    return content


UNREADABLE = {
    "order.7z": (b"7z\xbc\xaf\x27\x1c" + STEPS[1], "7z"),
    "order": (b"\x04\x22\x4d\x18" + STEPS[1], "lz4"),
    "order.z01": (b"PK\7\x08" + zipped(each())[:-30], "split"),
    "download.zip": (b"<html>Your request has expired</html>", "web page"),
    "order.tar": (b"", "empty"),
    "deep.zip": (packed_often(), "times over"),
    "era5.grib": (zipped([("data.nc", b"\x89HDF\r\n")]), r"zip holds no GRIB \(in data.nc: .*NetCDF"),
}


@pytest.mark.parametrize("name", UNREADABLE)
def test_a_container_that_gives_nothing_is_named(name, tmp_path):
    content, cause = UNREADABLE[name]
    for file, held in {name: content, "good": STEPS[0], "notes.docx": zipped(OTHERS)}.items():
        write(tmp_path / file, held)
    with pytest.warns(gribzarr.GribzarrWarning, match=cause):
        assert [problem.file for problem in gribzarr.index(tmp_path).problems] == [str(tmp_path / name)]
    with pytest.raises(gribzarr.GribzarrError, match=cause):
        gribzarr.index(tmp_path / name)


@pytest.mark.parametrize("form", ["zip", "zip-streamed", "tar-of-tars", "xz", "tar-zstd"])
def test_no_damage_loses_a_field_in_silence(form, tmp_path):
    content, random = FORMS[form](), np.random.default_rng(1)
    write(tmp_path / "good", message(0, step=99))
    for at in random.integers(512, len(content), 30):
        for damaged in content[:at], flipped(content, at):
            write(tmp_path / "download", damaged)
            index = gribzarr.index(tmp_path)
            assert index.problems or len(index.fields()) == 5, at
