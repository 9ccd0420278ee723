import numpy as np
import pytest
import xarray as xr
from export_fixtures import assert_levels, awkward, open_export
from fixtures import forecast, forecast_value, message, multi_field, ramp, write
from servers import RangeServer, s3_server

import gribzarr

virtualizarr = pytest.importorskip("virtualizarr")
icechunk = pytest.importorskip("icechunk")

from obspec_utils.registry import ObjectStoreRegistry  # noqa: E402
from obstore.store import HTTPStore, LocalStore, MemoryStore, S3Store  # noqa: E402

from gribzarr.virtualizarr import GribParser, fill_missing  # noqa: E402

LOCAL = ObjectStoreRegistry({"file://": LocalStore()})
JOIN = {"coords": "minimal", "compat": "override"}
RAIN = {"productDefinitionTemplateNumber": 8, "shortName": "tp"}


def virtual(path, **options):
    return virtualizarr.open_virtual_dataset(str(path), registry=LOCAL, parser=GribParser(**options))


def through_icechunk(dataset, folder):
    config, path = icechunk.RepositoryConfig.default(), folder / "out.icechunk"
    store = icechunk.local_filesystem_store(str(folder))
    config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(f"{folder.as_uri()}/", store))
    repository = icechunk.Repository.create(icechunk.local_filesystem_storage(str(path)), config)
    session = repository.writable_session("main")
    dataset.vz.to_icechunk(session.store)
    session.commit("Join")
    return open_export(path)


def read(store):
    return xr.open_zarr(store, consolidated=False, zarr_format=3, chunks=None)


def only(dataset):
    (variable,) = dataset.data_vars.values()
    return variable


def test_files_join_along_time_and_step_and_go_to_icechunk(tmp_path):
    folder = forecast(tmp_path / "grib")
    urls = [[str(folder / f"t{run:02}.f{step:03}.grib2") for step in (0, 3, 6)] for run in (0, 6)]
    joined = virtualizarr.open_virtual_mfdataset(
        urls, registry=LOCAL, parser=GribParser(), combine="nested", concat_dim=["time", "step"], **JOIN
    )
    written = through_icechunk(joined, tmp_path)
    np.testing.assert_array_equal(only(written)[1, 2, 0], ramp(forecast_value(6, 6, 850)))
    xr.testing.assert_equal(written, read(gribzarr.open_store(folder, full_names=True)))
    assert only(written).name != "t"


def test_files_join_by_their_coordinates(tmp_path):
    folder = forecast(tmp_path / "grib")
    joined = xr.combine_by_coords(
        [virtual(file) for file in folder.iterdir()], **JOIN, combine_attrs="override"
    )
    xr.testing.assert_equal(
        through_icechunk(joined, tmp_path), read(gribzarr.open_store(folder, full_names=True))
    )


def test_files_of_different_forms_and_lengths_join(tmp_path):
    fields = [message(step, step=step) for step in range(6)]
    files = [
        write(tmp_path / "a.grib", fields[0]),
        write(tmp_path / "b.grib", multi_field(*fields[1:4])),
        write(tmp_path / "c.grib", *fields[4:]),
    ]
    written = through_icechunk(xr.concat([virtual(file) for file in files], "step", **JOIN), tmp_path)
    np.testing.assert_array_equal(only(written)[0, :, 0], [ramp(step) for step in range(6)])
    np.testing.assert_array_equal(written.valid_time, written.time + written.step)


def test_each_variable_keeps_its_own_windows(tmp_path):
    snow = RAIN | {"shortName": "sf"}
    first = write(
        tmp_path / "a.grib", message(1, **RAIN, stepRange="0-3"), message(2, **snow, stepRange="0-3")
    )
    second = write(
        tmp_path / "b.grib", message(3, **RAIN, stepRange="3-6"), message(4, **snow, stepRange="0-6")
    )
    written = through_icechunk(xr.concat([virtual(first), virtual(second)], "step", **JOIN), tmp_path)
    starts = {
        name[:2]: (written[variable.window_start] / np.timedelta64(1, "h")).values.tolist()
        for name, variable in written.data_vars.items()
    }
    assert starts == {"tp": [0, 3], "sf": [0, 0]}


def test_a_variable_that_one_file_lacks_is_filled_with_nan(tmp_path):
    first = write(tmp_path / "a.grib", message(1))
    second = write(tmp_path / "b.grib", message(2, step=3), message(3, **RAIN, stepRange="0-3"))
    filled = fill_missing([virtual(first), virtual(second)])
    written = through_icechunk(xr.concat(filled, "step", **JOIN), tmp_path)
    (rain,) = (variable for name, variable in written.data_vars.items() if name.startswith("tp"))
    np.testing.assert_array_equal(rain.squeeze(), [ramp(np.nan), ramp(3)])
    np.testing.assert_array_equal(written[rain.window_start] / np.timedelta64(1, "h"), [np.nan, 0])


def test_every_form_of_chunk_goes_to_icechunk(tmp_path):
    expected = awkward(tmp_path / "grib")
    files = sorted((tmp_path / "grib").iterdir())
    joined = xr.concat(
        [virtual(file) for file in files if "alternating" not in file.name], "isobaricInhPa", **JOIN
    )
    assert_levels(
        only(through_icechunk(joined, tmp_path)), {k: v for k, v in expected.items() if k // 10 != 4}
    )


@pytest.mark.parametrize("folder", ["my data", "météo", "a#b"])
def test_a_container_above_an_escaped_folder_serves_it(tmp_path, folder):
    source = write(tmp_path / folder / "a.grib", message(5))
    assert_levels(only(through_icechunk(virtual(source), tmp_path)), {500: ramp(5)})


def test_only_headers_are_read_from_a_server(tmp_path):
    values = np.random.default_rng(1).integers(2**16, size=(1000, 1500))
    source = write(tmp_path / "a.grib", *(message(values, level=level) for level in (1, 2, 3)))
    with RangeServer(tmp_path) as server:
        store = HTTPStore(server.url, client_options={"allow_http": True})
        parsed = GribParser()(f"{server.url}/a.grib", ObjectStoreRegistry({server.url: store}))
        assert server.bytes_sent < source.stat().st_size / 2
        np.testing.assert_array_equal(only(read(parsed))[0, 0, 2], values)


def test_a_bucket_is_read_with_the_settings_of_its_store():
    with s3_server() as (client, options):
        client.create_bucket(Bucket="archive")
        client.put_object(Bucket="archive", Key="gfs/a.grib", Body=message(5))
        keys = {"access_key_id": "dummy", "secret_access_key": "dummy", "region": "us-east-1"}
        store = S3Store(
            "archive", endpoint=options["endpoint_url"], client_options={"allow_http": True}, **keys
        )
        parsed = GribParser()("s3://archive/gfs/a.grib", ObjectStoreRegistry({"s3://archive": store}))
        assert_levels(only(read(parsed)), {500: ramp(5)})


def test_any_other_store_is_read_through_the_registry():
    store = MemoryStore()
    store.put("a.grib", message(1) + message(2, shortName="u"))
    parsed = GribParser(variables="u")("memory:///a.grib", ObjectStoreRegistry({"memory://": store}))
    assert_levels(only(read(parsed)), {500: ramp(2)})


def test_a_folder_is_refused(tmp_path):
    with pytest.raises(gribzarr.UsageError, match="one GRIB file"):
        virtual(forecast(tmp_path, runs=[0], steps=[0]))


def test_virtualizarr_reads_our_kerchunk_references(tmp_path):
    source = write(tmp_path / "a.grib", multi_field(message(1, level=1), message(2, level=2)))
    gribzarr.export(source, tmp_path / "ours.json", zarr_format=3)
    parsed = virtualizarr.parsers.KerchunkJSONParser()((tmp_path / "ours.json").as_uri(), LOCAL)
    assert_levels(read(parsed).t, {1: ramp(1), 2: ramp(2)})
