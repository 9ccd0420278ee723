"""One global grid whose files start at different meridians, through every way of reading it."""

import itertools

import numpy as np
import pytest
import xarray as xr
from fixtures import multi_field, write
from gpu.support import gpu, library
from grids import GRIB1, box, first, last, message

import gribzarr

__all__ = ["gpu", "library"]
pytestmark = pytest.mark.filterwarnings("error")
LATITUDES, SPACING = np.arange(60, -61, -30), 15


def of_place(latitude, longitude):
    return latitude * 1000.0 + longitude % 360


def field(west, step=0, mode=0, packing="grid_simple", **keys):
    """Values that say where they are, with one missing, from this meridian and in this scanning mode."""
    latitudes = LATITUDES[:: -1 if mode & 0x40 else 1]
    longitudes = (west + np.arange(0, 360, SPACING))[:: -1 if mode & 0x80 else 1]
    values = of_place(latitudes[:, None], longitudes)
    values[(latitudes == 30)[:, None] & (longitudes % 360 == 45)] = np.nan
    lines = (values.T if mode & 0x20 else values).copy()
    if mode & 0x10:
        lines[1::2] = lines[1::2, ::-1].copy()
    corners = first(latitudes[0], longitudes[0] % 360) | last(latitudes[-1], longitudes[-1] % 360)
    keys |= box((60, -60), (0, 360 - SPACING), 5, 24) | corners
    return message(keys | {"scanningMode": mode, "step": step, "packingType": packing}, lines.ravel())


def assert_in_place(data):
    expected = of_place(data.latitude, data.longitude).where((data.latitude != 30) | (data.longitude != 45))
    np.testing.assert_allclose(data, expected.broadcast_like(data).transpose(*data.dims), atol=0.02)


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    kinds = itertools.product([180, 0, 75], [0, 0x80, 0x50, 0xA0], ["grid_simple", "grid_ccsds"])
    fields = (field(west, step, mode, packing) for step, (west, mode, packing) in enumerate(kinds))
    return write(tmp_path_factory.mktemp("meridians") / "a.grib", *fields)


def test_fields_and_cutouts_are_in_place(mixed, open_dataset):
    data = open_dataset(mixed)
    assert list(data.data_vars) == ["t"]
    assert data.longitude.values.tolist() == list(range(0, 360, SPACING))
    assert_in_place(data.t.isel(latitude=slice(1, 4), longitude=[23, 0, 3, 11, 12, 12]))
    assert_in_place(gribzarr.crop(data.t, -40, 0, 30, 60))
    assert_in_place(gribzarr.at(data.t, [60, -60], [195, 30]))
    assert_in_place(data.t)


def test_the_gpu_puts_them_in_place(mixed, gpu):
    on_gpu, on_cpu = (xr.open_dataset(mixed, engine="gribzarr", **it).t for it in ({"device": "cuda"}, {}))
    for part in ({}, {"longitude": slice(2, 20)}):
        np.testing.assert_array_equal(np.asarray(on_gpu.isel(part).data), on_cpu.isel(part))


def test_a_westward_array_takes_them_too(tmp_path):
    fields = field(0, 0, 0x80), field(75, 1), field(180, 2, 0x80)
    data = xr.open_dataset(write(tmp_path / "a.grib", *fields), engine="gribzarr")
    assert (data.longitude[0], data.sizes["step"]) == (345, 3)
    assert_in_place(data.t)


def test_the_labels_do_not_depend_on_the_order(tmp_path):
    fields = field(180, 0), field(0, 1), field(75, 2)
    for number, order in enumerate(itertools.permutations(fields)):
        data = xr.open_dataset(write(tmp_path / f"{number}.grib", *order), engine="gribzarr")
        assert data.longitude[0] == 0
        assert_in_place(data.t)


def test_a_lone_meridian_is_kept_and_so_are_the_labels_of_an_index(tmp_path):
    for step, west in enumerate([180, 0]):
        gribzarr.index(write(tmp_path / f"{step}.grib", field(west, step)), tmp_path / "index")
        data = xr.open_dataset(tmp_path / "index", engine="gribzarr")
        assert (data.longitude[0], data.t.sizes["step"]) == (-180, step + 1)
        assert_in_place(data.t)


def test_a_repeat_from_another_meridian_is_no_clash(tmp_path):
    index = gribzarr.index(write(tmp_path / "a.grib", field(180), field(0)), tmp_path / "index")
    assert not index.problems
    assert list(xr.open_dataset(tmp_path / "index", engine="gribzarr")) == ["t"]


def test_points_between_those_of_the_other_are_another_grid(tmp_path):
    path = write(tmp_path / "a.grib", field(0), field(187.5, 1))
    assert len(xr.open_dataset(path, engine="gribzarr")) == 2


def test_both_editions_share_the_grid(tmp_path):
    path = write(tmp_path / "a.grib", field(0, paramId=130), field(180, 1, **GRIB1 | {"paramId": 157}))
    data = xr.open_dataset(path, engine="gribzarr")
    assert "longitude_2" not in data.dims
    for variable in data.values():
        assert_in_place(variable.dropna("step", how="all").dropna("time", how="all"))


def test_an_export_puts_sub_fields_in_place(tmp_path):
    """The later fields of a message are exported without their grid's section, unless they need it."""
    messages = (multi_field(*(field(west, at + n) for n in range(8))) for at, west in [(0, 180), (8, 0)])
    gribzarr.export(write(tmp_path / "a.grib", *messages), tmp_path / "refs.json")
    options = {"storage_options": {"fo": str(tmp_path / "refs.json")}, "consolidated": False}
    data = xr.open_zarr("reference://", **options)
    assert data.sizes["step"] == 16
    assert_in_place(data.t)


def test_a_configuration_with_no_meridian_leaves_each_field_as_it_is():
    from gribzarr._numcodec import GribzarrNumcodec

    direction = {"westward": False, "northward": False}
    for keys, west in [({}, 180), ({"west": 0}, 0), ({"west": -90}, 270)]:
        codec = GribzarrNumcodec(direction=direction, **keys)
        assert np.ravel(codec.decode(field(180)))[0] == pytest.approx(of_place(60, west), abs=0.02)


def test_new_axes_are_saved_with_no_fill_value(mixed, tmp_path):
    data = xr.open_dataset(mixed, engine="gribzarr").isel(step=[0])
    for result in (gribzarr.crop(data, -40, 0, 30, 60), gribzarr.regrid(data, ([0, 30], [15, 30]))):
        result.to_netcdf(tmp_path / "a.nc")
        with xr.open_dataset(tmp_path / "a.nc", decode_cf=False) as saved:
            assert "_FillValue" not in saved.latitude.attrs | saved.longitude.attrs
