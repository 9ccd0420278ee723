import base64
import gzip
import json
import os
import pickle
import shutil
import subprocess
import sys

import numcodecs
import numpy as np
import pytest
import xarray as xr
from export_fixtures import (
    FORMATS,
    STORED_IN_AWKWARD,
    assert_levels,
    awkward,
    open_export,
    open_repository,
    scanned,
)
from fixtures import command, forecast, forecast_value, message, multi_field, ramp, reference, sections, write
from servers import RangeServer, s3_server

import gribzarr


@pytest.fixture(params=FORMATS)
def output(request, tmp_path):
    """A path whose ending implies each format."""
    if request.param == "icechunk":
        pytest.importorskip("icechunk")
    return tmp_path / "exports" / FORMATS[request.param]


def native(source, **options):
    return xr.open_zarr(gribzarr.open_store(source, **options), chunks=None)


def by_reference(path):
    return xr.open_zarr("reference://", storage_options={"fo": str(path)}, chunks=None)


def references(path):
    return json.loads(path.read_text())["refs"]


def contents(path):
    return {file: file.read_bytes() for file in [path, *path.rglob("*")] if file.is_file()}


def test_every_form_of_chunk_survives(tmp_path, output):
    expected = awkward(tmp_path / "grib")
    report = gribzarr.export(tmp_path / "grib", output)
    assert (report.references, report.stored) == (len(expected) - STORED_IN_AWKWARD, STORED_IN_AWKWARD)
    assert_levels(open_export(output).t, expected)
    xr.testing.assert_identical(open_export(output), native(tmp_path / "grib"))
    assert os.listdir(output.parent) == [output.name]


@pytest.mark.parametrize(("name", "zarr_format"), [("a.json", 2), ("a.json", 3), ("a.parquet", 2)])
def test_fsspec_opens_references(tmp_path, name, zarr_format):
    expected = awkward(tmp_path / "grib")
    gribzarr.export(tmp_path / "grib", tmp_path / name, zarr_format=zarr_format)
    assert_levels(pickle.loads(pickle.dumps(by_reference(tmp_path / name))).t, expected)
    xr.testing.assert_identical(by_reference(tmp_path / name), native(tmp_path / "grib"))


def test_readers_find_the_codec_without_an_import(tmp_path):
    source = write(tmp_path / "a.grib", message(7))
    for version in (2, 3):
        gribzarr.export(source, tmp_path / f"{version}.json", zarr_format=version)
    script = """
import xarray as xr
for name in ("2.json", "3.json"):
    print(float(xr.open_zarr("reference://", storage_options={"fo": name}, chunks=None).t.min()))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path).split() == [b"7.0"] * 2


def test_the_command_exports_an_index(tmp_path, output):
    gribzarr.index(forecast(tmp_path / "grib"), tmp_path / "index")
    name = next(name for name, file in FORMATS.items() if file == output.name)
    report = json.loads(command("export", tmp_path / "index", output, "--format", name, "--json").stdout)
    assert (report["format"], report["references"], report["stored"]) == (name, 12, 0)
    np.testing.assert_array_equal(open_export(output).t[1, 2, 0], ramp(forecast_value(6, 6, 850)))


def test_the_command_reports_stored_fields(tmp_path):
    awkward(tmp_path / "grib")
    files = sorted((tmp_path / "grib").iterdir())
    assert f"Stored {STORED_IN_AWKWARD} fields" in command("export", "-o", tmp_path / "a.json", *files).stdout


@pytest.mark.parametrize("options", [{}, {"time_axis": "valid"}, {"dtype": "float64"}], ids=str)
def test_holes_windows_and_views_survive(tmp_path, output, options):
    folder = forecast(tmp_path / "grib")
    (folder / "t06.f003.grib2").unlink()
    rain = {"productDefinitionTemplateNumber": 8, "shortName": "tp"}
    write(folder / "rain.grib", message(3, **rain, stepRange="0-3"), message(6, **rain, stepRange="3-6"))
    write(
        folder / "members.grib",
        *(message(n, edition=1, shortName="u", dataType="pf", number=n) for n in (0, 1)),
    )
    gribzarr.export(folder, output, **options)
    exported, original = open_export(output), native(folder, **options)
    xr.testing.assert_identical(exported, original)
    assert exported.t.dtype == original.t.dtype
    assert bool(exported.t.isnull().any()) == ("time_axis" not in options)


def test_computed_coordinates_survive(tmp_path, output):
    import eccodes

    keys = {"Nx": 150, "Ny": 120, "DxInMetres": 9000, "DyInMetres": 9000, "scanningMode": 64}
    encoded = message(ramp(0, (120, 150)), sample="polar_stereographic_pl_grib2", **keys)
    gribzarr.export(write(tmp_path / "a.grib", encoded), output)
    exported, handle = open_export(output), eccodes.codes_new_from_message(encoded)
    np.testing.assert_allclose(exported.latitude.values.ravel(), eccodes.codes_get_array(handle, "latitudes"))
    xr.testing.assert_identical(exported, native(tmp_path / "a.grib"))


@pytest.mark.parametrize("mode", range(0, 256, 16))
def test_a_sub_field_is_only_its_own_sections_in_any_scanning_mode(tmp_path, mode):
    second = scanned(ramp(2), mode, level=2)
    several = multi_field(scanned(ramp(1), mode, level=1), second)
    gribzarr.export(write(tmp_path / "a.grib", message(3, level=3), several), tmp_path / "a.json")
    own = sum(len(piece) for number, piece in sections(second) if number >= 4)
    assert references(tmp_path / "a.json")["t/0.0.1.0.0"][2] == own
    assert_levels(by_reference(tmp_path / "a.json").t, {level: ramp(level) for level in (1, 2, 3)})


@pytest.mark.parametrize("sample", ["reduced_gg_pl_32_grib2", "sh_pl_grib2"])
def test_sub_fields_of_grids_without_rows(tmp_path, sample):
    import eccodes

    size = eccodes.codes_get_size(eccodes.codes_grib_new_from_samples(sample), "values")
    fields = [message(ramp(level, (size,)), sample=sample, level=level) for level in range(6, 0, -1)]
    gribzarr.export(write(tmp_path / "a.grib", multi_field(*fields)), tmp_path / "a.json")
    expected = [reference(field) for field in fields]
    np.testing.assert_allclose(by_reference(tmp_path / "a.json").t[0, 0], expected, rtol=1e-6)


def test_real_files_survive(corpus, tmp_path):
    patterns = ["jma/*MSG_GPV*", "jma/*MSM_GUID*", "ncep-mrms/MRMS_MergedRhoHV*.gz", "dwd/*.bz2"]
    for number, pattern in enumerate(patterns):
        (source,), output = corpus.glob(pattern), tmp_path / f"{number}.parquet"
        assert gribzarr.export(source, output).references > 0
        xr.testing.assert_identical(by_reference(output), native(source))


def test_parquet_spans_files_of_present_and_absent_chunks(tmp_path):
    stamps = [{"dataDate": 20260101 + n // 24, "dataTime": n % 24 * 100, "step": n} for n in range(70)]
    places = [0, 1, 69]
    fillers = [message(0, shortName="u", level=n + 1, **stamp) for n, stamp in enumerate(stamps)]
    fields = [message(n, level=n + 1, **stamps[n]) for n in places]
    gribzarr.export(write(tmp_path / "a.grib", *fillers, *fields), tmp_path / "a.parquet")
    assert len(list((tmp_path / "a.parquet" / "t").iterdir())) == 4
    exported = open_export(tmp_path / "a.parquet").t
    for n in places:
        np.testing.assert_array_equal(exported[n, n, 69 - n], ramp(n))
    assert exported[30, 30, 39].isnull().all()


def test_kerchunk_joins_exports(tmp_path):
    combine = pytest.importorskip("kerchunk.combine")
    paths = [str(tmp_path / f"{run}.json") for run in (0, 6)]
    for run, path in zip((0, 6), paths, strict=True):
        gribzarr.export(forecast(tmp_path / str(run), runs=[run]), path)
    same = ["step", "isobaricInhPa", "latitude", "longitude", "crs"]
    joined = combine.MultiZarrToZarr(paths, concat_dims="time", identical_dims=same).translate()
    exported = xr.open_dataset(joined, engine="kerchunk")
    np.testing.assert_array_equal(exported.t[1, 2, 0], ramp(forecast_value(6, 6, 850)))


def test_a_prefix_is_rewritten_to_a_copy_made_later(tmp_path, output):
    expected = awkward(tmp_path / "grib")
    write(tmp_path / "grib2" / "beside.grib", message(99, level=99))
    sources = [tmp_path / "grib", tmp_path / "grib2"]
    gribzarr.export(sources, output, rewrite_prefix={tmp_path / "grib": tmp_path / "moved"})
    (tmp_path / "grib").rename(tmp_path / "moved")
    for file in (tmp_path / "moved").iterdir():
        os.utime(file, (2**32, 2**32))
    assert_levels(open_export(output).t, expected | {99: ramp(99)})


def test_a_prefix_is_rewritten_to_a_web_server(tmp_path, output):
    expected = awkward(tmp_path / "grib")
    with RangeServer(tmp_path) as server:
        command("export", "grib", output, "--rewrite-prefix", "grib/", f"{server.url}/grib/", cwd=tmp_path)
        assert not server.requests
        assert_levels(open_export(output).t, expected)
        assert server.requests


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("gri", "s3://bucket", "no file is under"),
        ("grib", "https://me:secret@127.0.0.1/grib", "credentials"),
        ("grib", "s3://key:sec/ret@bucket/grib", "credentials"),
        ("grib", "https://127.0.0.1/grib?token=secret", "credentials"),
    ],
)
def test_bad_prefixes_are_refused(tmp_path, old, new, cause):
    write(tmp_path / "grib" / "a.grib", message())
    with pytest.raises(gribzarr.UsageError, match=cause) as caught:
        gribzarr.export(tmp_path / "grib", tmp_path / "a.json", rewrite_prefix=(tmp_path / old, new))
    assert new not in str(caught.value)
    assert os.listdir(tmp_path) == ["grib"]


def test_credentials_in_a_url_stay_out(tmp_path, output):
    write(tmp_path / "a.grib", multi_field(message(1, level=1), message(2, level=2)))
    with RangeServer(tmp_path) as server:
        gribzarr.export(server.url.replace("//", "//me:hunter2@") + "/a.grib?token=hunter2", output)
        # This server takes If-Unmodified-Since to mean exactly that time.
        server.preconditions = False
        server.reset_counters()
        assert_levels(open_export(output).t, {1: ramp(1), 2: ramp(2)})
        assert not any(
            "hunter2" in repr(request) or "Authorization" in request.headers for request in server.requests
        )
    assert not any(b"hunter2" in content for content in contents(output).values())


def test_icechunk_refers_to_a_bucket(tmp_path):
    icechunk = pytest.importorskip("icechunk")
    with s3_server() as (client, options):
        client.create_bucket(Bucket="archive")
        client.put_object(Bucket="archive", Key="gfs/a b.grib", Body=message(5))
        report = gribzarr.export("s3://archive/gfs", tmp_path / "a.icechunk", storage_options=options)
        assert report.containers == ["s3://archive/gfs/"]
        keys = icechunk.s3_credentials(access_key_id="other", secret_access_key="other")
        assert_levels(open_export(tmp_path / "a.icechunk", keys).t, {500: ramp(5)})
        assert "dummy" not in repr(open_repository(tmp_path / "a.icechunk", keys).config)


AWKWARD_FOLDERS = ["my data", "météo", "a#b", "a%20b", "a+b,c"]


@pytest.mark.parametrize("folder", AWKWARD_FOLDERS)
def test_icechunk_reads_from_a_folder_whose_name_is_escaped(tmp_path, folder):
    pytest.importorskip("icechunk")
    source, output = write(tmp_path / folder / "a.grib", message(5)), tmp_path / "a.icechunk"
    report = gribzarr.export(source, output)
    assert report.containers == [f"{source.parent.as_uri()}/", f"{tmp_path.as_uri()}/{folder}/"]
    assert_levels(open_export(output).t, {500: ramp(5)})
    with RangeServer(tmp_path) as server:
        gribzarr.export(source, tmp_path / "web.icechunk", rewrite_prefix=(tmp_path, server.url))
        assert_levels(open_export(tmp_path / "web.icechunk").t, {500: ramp(5)})


def test_icechunk_reads_from_a_prefix_whose_name_is_escaped(tmp_path):
    icechunk = pytest.importorskip("icechunk")
    keys = icechunk.s3_credentials(access_key_id="other", secret_access_key="other")
    with s3_server() as (client, options):
        for number, folder in enumerate(AWKWARD_FOLDERS):
            client.create_bucket(Bucket=f"archive{number}")
            client.put_object(Bucket=f"archive{number}", Key=f"{folder}/a.grib", Body=message(number))
            gribzarr.export(
                f"s3://archive{number}/", tmp_path / f"{number}.icechunk", storage_options=options
            )
            assert_levels(open_export(tmp_path / f"{number}.icechunk", keys).t, {500: ramp(number)})


def test_icechunk_refuses_a_file_that_changed_after_the_export(tmp_path):
    icechunk = pytest.importorskip("icechunk")
    source = write(tmp_path / "a.grib", message())
    gribzarr.export(source, tmp_path / "a.icechunk")
    os.utime(source, (2**32, 2**32))
    with pytest.raises(icechunk.IcechunkError, match="checksum"):
        open_export(tmp_path / "a.icechunk").load()


def test_a_large_icechunk_export_is_one_commit(tmp_path, monkeypatch):
    pytest.importorskip("icechunk")
    monkeypatch.setattr("gribzarr._export_icechunk._REFERENCES_A_COMMIT", 1)
    monkeypatch.setattr("gribzarr._export_icechunk._REFERENCES_A_MANIFEST", 6)
    write(forecast(tmp_path / "grib") / "u.grib", message(shortName="u"))
    gribzarr.export(tmp_path / "grib", tmp_path / "a.icechunk")
    repository = open_repository(tmp_path / "a.icechunk")
    assert (len(list(repository.ancestry(branch="main"))), repository.list_branches()) == (2, {"main"})
    xr.testing.assert_identical(open_export(tmp_path / "a.icechunk"), native(tmp_path / "grib"))


def test_icechunk_keeps_a_repository_that_someone_has_added_to(tmp_path):
    pytest.importorskip("icechunk")
    source, output = write(tmp_path / "a.grib", message()), tmp_path / "a.icechunk"
    gribzarr.export(source, output)
    open_repository(output).writable_session("main").commit("Theirs", allow_empty=True)
    with pytest.raises(gribzarr.UsageError, match="exists"):
        gribzarr.export(source, output)


def test_icechunk_says_what_to_install(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "icechunk", None)
    monkeypatch.delitem(sys.modules, "gribzarr._export_icechunk", raising=False)
    with pytest.raises(gribzarr.UnsupportedError, match=r"gribzarr\[icechunk\]"):
        gribzarr.export(write(tmp_path / "a.grib", message()), tmp_path / "a.icechunk")


def test_an_export_goes_through_a_link(tmp_path, output):
    link = tmp_path / output.name
    link.symlink_to("real")
    for value in (1, 2):
        gribzarr.export(write(tmp_path / f"{value}.grib", message(value)), link)
        assert link.is_symlink()
        assert_levels(open_export(link).t, {500: ramp(value)})


def test_an_export_replaces_an_earlier_one(tmp_path, output):
    gribzarr.export(write(tmp_path / "old" / "a.grib", message(shortName="u")), output)
    gribzarr.export(write(tmp_path / "new" / "a.grib", message(2)), output)
    assert list(open_export(output)) == ["t"]
    assert_levels(open_export(output).t, {500: ramp(2)})
    assert os.listdir(output.parent) == [output.name]


@pytest.mark.parametrize("theirs", ["", "notes.txt", ".zmetadata"])
def test_nothing_else_is_overwritten(tmp_path, output, theirs):
    write(output / theirs, b'{"version": 1, "refs": {}}')
    before = contents(output)
    with pytest.raises(gribzarr.UsageError, match="exists"):
        gribzarr.export(write(tmp_path / "a.grib", message()), output)
    assert contents(output) == before


def test_a_file_put_into_an_export_is_kept(tmp_path):
    source, output = write(tmp_path / "a.grib", message()), tmp_path / "a.parquet"
    gribzarr.export(source, output)
    write(output / "t" / "notes.txt", b"mine")
    with pytest.raises(gribzarr.UsageError, match="exists"):
        gribzarr.export(source, output)


@pytest.mark.parametrize("change", [os.unlink, lambda path: write(path, message(shortName="u"))])
def test_a_changed_source_fails_and_leaves_the_last_export(tmp_path, output, change):
    source = write(tmp_path / "a.grib", message())
    index = gribzarr.index(source, tmp_path / "index")
    gribzarr.export(index, output)
    before = contents(output)
    change(source)
    with pytest.raises(gribzarr.SourceChangedError, match=r"a\.grib"):
        gribzarr.export(index, output)
    assert (contents(output), os.listdir(output.parent)) == (before, [output.name])
    assert gribzarr.export(index, output, check=False).references == 1


def test_an_index_that_moved_refers_to_where_its_files_are(tmp_path):
    gribzarr.index(write(tmp_path / "here" / "a.grib", message(4)), tmp_path / "here" / "index")
    shutil.copytree(tmp_path / "here", tmp_path / "together", copy_function=shutil.copy)
    shutil.copytree(tmp_path / "here" / "index", tmp_path / "alone" / "index")
    for moved, files in [("together", "together"), ("alone", "here")]:
        gribzarr.export(tmp_path / moved / "index", tmp_path / "a.json")
        assert references(tmp_path / "a.json")["t/0.0.0.0.0"][0] == (tmp_path / files / "a.grib").as_posix()


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("out", {}, "choose a format"),
        ("out", {"format": "netcdf"}, "kerchunk-json"),
        ("out.parquet", {"zarr_format": 3}, "Zarr format"),
        ("out.json", {"format": "kerchunk-parquet"}, "for JSON"),
        ("s3://bucket/out.json", {}, "local path"),
    ],
)
def test_bad_requests_are_refused(tmp_path, monkeypatch, name, options, cause):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(gribzarr.UsageError, match=cause):
        gribzarr.export(write("a.grib", message()), name, **options)
    assert os.listdir() == ["a.grib"]


def run_of(encoded, first=4):
    return b"".join(piece for number, piece in sections(encoded) if number >= first)


# Exports that were published rely on this very text.
FIRST_RELEASE = """{"zarr_format": 2, "shape": [1, 5, 8], "chunks": [1, 5, 8], "dtype": "<f8", "order": "C",
    "fill_value": "NaN", "compressor": null, "filters": [{"id": "gribzarr", "shape": [5, 8],
    "dtype": "float64", "direction": {"westward": false, "northward": false}, "sentinels": [1.0],
    "scanning_mode": 80}]}"""


def test_the_first_release_of_the_format_opens():
    chunk = base64.b64encode(run_of(scanned(ramp(1), 80))).decode()
    refs = {".zgroup": '{"zarr_format": 2}', "t/.zarray": FIRST_RELEASE, "t/0.0.0": f"base64:{chunk}"}
    refs["t/.zattrs"] = '{"_ARRAY_DIMENSIONS": ["time", "y", "x"]}'
    opened = xr.open_zarr("reference://", storage_options={"fo": refs}, consolidated=False)
    np.testing.assert_array_equal(opened.t[0], np.where(ramp(1) == 1, np.nan, ramp(1)))


@pytest.mark.parametrize(
    ("configuration", "chunk", "cause"),
    [
        ({}, lambda: run_of(message()), "no grid section"),
        ({"shape": [5, 9]}, lambda: run_of(message()), "40 values"),
        ({"shape": [2**40, 2**40]}, lambda: run_of(message()), "points"),
        ({"shape": [8, 5]}, message, "shape"),
        ({"scanning_mode": 3}, message, "multiple of 16"),
        ({"future": 1}, message, "upgrade"),
        ({}, lambda: gzip.compress(message())[:-20], "cut short"),
        ({}, lambda: multi_field(message(), message()), "2 fields"),
        ({}, lambda: run_of(message(), 3).replace(b"\0\0\0\6\6\xff", b"\0\0\0\6\6\xfe"), "bitmap"),
    ],
)
def test_the_codec_refuses_what_it_cannot_be_sure_of(configuration, chunk, cause):
    with pytest.raises(gribzarr.GribzarrError, match=cause):
        numcodecs.get_codec({"id": "gribzarr"} | configuration).decode(chunk())


def test_damaged_runs_of_sections_never_crash():
    codec, random = numcodecs.get_codec({"id": "gribzarr", "shape": [5, 8]}), np.random.default_rng(1)
    holed = message(np.where(ramp(0) < 0.1, np.nan, ramp(0)))
    run, refused = np.frombuffer(run_of(multi_field(holed, holed, reuse_bitmap=True)), "u1"), 0
    for _ in range(2000):
        damaged = run.copy()
        damaged[random.integers(run.size, size=3)] = random.choice([0, 1, 3, 5, 6, 7, 254, 255], size=3)
        try:
            assert codec.decode(damaged).shape == (5, 8)
        except gribzarr.GribzarrError:
            refused += 1
    assert 0 < refused < 2000
