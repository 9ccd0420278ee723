"""An index of format 1 keeps the names, dimensions and labels that it had, though today's rules differ.

`released/format-1-names` is the output of `python tests/index/test_released_meanings.py FOLDER` at the
release that wrote format 1. Its `expected.json` is what that release read from the index, before and
after an update with `later.grib`. `filtered` is that release's index of `borrowed.grib`.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from fixtures import coded, lat_lon_keys, layer, level, message, write

import gribzarr

RELEASE = Path(__file__).parents[1] / "released" / "format-1-names"


def run(day, extra_level):
    """Fields that the release named, labelled or timed otherwise than a new index would."""
    kinds = [((0, 3, 0), level(3)), ((0, 0, 0), level(1)), ((0, 6, 1), level(244))]
    kinds += [((0, 7, 6), layer(108, *it)) for it in ((18000, 0), (9000, 0), (6000, 3000), (9000, 6000))]
    kinds += [((2, 0, 192), layer(106, *it, scale=2)) for it in ((0, 10), (10, 40))]
    above = {"productDefinitionTemplateNumber": 5, "probabilityType": 1, "scaleFactorOfUpperLimit": 0}
    kinds += [(code, above | {"scaledValueOfUpperLimit": 5}) for code in ((0, 1, 3), (0, 19, 0))]
    rain = {"productDefinitionTemplateNumber": 8, "typeOfStatisticalProcessing": 1} | level(1)
    kinds += [((0, 1, 8), rain | {"stepRange": it}) for it in ("0-1", "1-2", "0-2", "0-3")]
    kinds += [((0, 0, 0), level(1) | lat_lon_keys(5, 8, west=0))]
    date = {"dataDate": 20260100 + day}
    fields = [coded(7, *code, 100 * day + at, **date, **keys) for at, (code, keys) in enumerate(kinds)]
    # ECMWF's accumulation was an instant, and NCEP's turbulent kinetic energy had no name.
    fields.append(message(day, edition=1, paramId=228, typeOfLevel="surface", level=0, step=3, **date))
    unnamed = {"deleteLocalDefinition": 1, "centre": 7, "table2Version": 2, "indicatorOfParameter": 158}
    return fields + [message(day + it, edition=1, **unnamed, level=it, **date) for it in (500, *extra_level)]


def described(index):
    """Each variable's dimensions, their labels, and the first value of each field."""
    ds = xr.open_dataset(index, engine="gribzarr", decode_times=False, decode_timedelta=False)
    return {
        name: {
            "labels": {it: ds[it].values.tolist() for it in variable.dims},
            "values": np.nan_to_num(variable.values[..., 0, 0], nan=-1).tolist(),
        }
        for name, variable in ds.items()
    }


def borrowed(day):
    """A local code of Toulouse, to which the release lent the name of ECMWF's."""
    keys = {"deleteLocalDefinition": 1, "centre": 85, "table2Version": 128, "indicatorOfParameter": 121}
    return message(day, edition=1, **keys, typeOfLevel="surface", level=0, dataDate=20260100 + day)


def write_filtered(folder):
    gribzarr.index(write(folder / "borrowed.grib", borrowed(1)), folder / "filtered", variables="mx2t6")


def write_release(folder):
    write_filtered(folder)
    write(folder / "later.grib", *run(2, [850]))
    expected = {
        "before": described(gribzarr.index(write(folder / "first.grib", *run(1, [])), folder / "index"))
    }
    with tempfile.TemporaryDirectory() as scratch:
        copy = shutil.copytree(folder, Path(scratch) / "copy")
        expected["after"] = described(gribzarr.index(copy / "later.grib", copy / "index"))
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


@pytest.fixture
def release(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "release")


def expected(when):
    return json.loads((RELEASE / "expected.json").read_text())[when]


def test_it_opens_as_it_did(release):
    assert {"pres", "t", "tcc", "p2_158_c7"} <= expected("before").keys()
    assert described(release / "index") == expected("before")


def test_later_fields_and_new_levels_join_their_variables(release):
    gribzarr.index(release / "later.grib", release / "index")
    assert described(release / "index") == expected("after")


def test_a_filter_keeps_its_names_and_labels(release):
    for name, whole in expected("before").items():
        part = described(gribzarr.index(release / "index", variables=name))[name]
        assert list(part["labels"].items())[2:] == list(whole["labels"].items())[2:]


def test_a_new_layer_moves_no_label(release):
    new = write(release / "new.grib", coded(7, 2, 0, 192, **layer(106, 0, 2)))
    ds = xr.open_dataset(gribzarr.index(new, release / "index"), engine="gribzarr")
    assert ds.depthBelowLandLayer.values.tolist() == [0, 0.002, 0.1]


def test_a_stored_filter_follows_a_parameter_that_the_tables_renamed(release):
    later = write(release / "new.grib", borrowed(2))
    assert gribzarr.index(later, release / "filtered").fields().variable.tolist() == ["mx2t6"] * 2
    assert (
        gribzarr.index(later, release / "filtered", rescan=True).fields().variable.tolist()
        == ["p128_121_c85"] * 2
    )


if __name__ == "__main__":
    write_release(Path(sys.argv[1]).resolve())
