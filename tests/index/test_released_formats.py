"""Indexes and exports that released versions wrote must open for ever.

Each folder `released/format-N` is the output of `python tests/index/test_released_formats.py FOLDER` at the
release that brought its format. They are never written again.
"""

import gzip
import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from fixtures import message, multi_field, ramp, write
from numpy.testing import assert_array_equal

import gribzarr

RELEASED = Path(__file__).parents[1] / "released"
PREFIX = "/archive/"
HOLED = np.where(ramp(0) < 0.25, np.nan, ramp(0))
# Each field's variable, position and values, in file order.
EXPECTED = [
    ("t", (0, 0, 1), ramp(1)),
    ("t2m", (0, 0, 0), ramp(2)),
    ("tp", (0, 1), ramp(3)),
    ("tp_total", (0, 1), ramp(4)),
    ("t", (0, 1, 0), HOLED + 5),
    ("t", (0, 1, 1), HOLED + 6),
    ("t", (1, 0, 1), ramp(7)),
]


def write_release(folder):
    rain = {"productDefinitionTemplateNumber": 8, "paramId": 228228}
    member = message(2, productDefinitionTemplateNumber=1, number=3, paramId=167)
    windows = message(3, **rain, stepRange="3-6"), message(4, **rain, stepRange="0-6")
    write(folder / "grib/a.grib", message(1, edition=1), member, *windows)
    both = message(HOLED + 5, step=6, level=850), message(HOLED + 6, step=6)
    write(folder / "grib/b.grib", multi_field(*both, reuse_bitmap=True))
    write(folder / "grib/c.grib.gz", gzip.compress(message(7, dataTime=1200)))
    index = gribzarr.index(folder / "grib", folder / "index")
    gribzarr.export(index, folder / "references.json", rewrite_prefix=(f"{folder}/", PREFIX))


@pytest.fixture(params=sorted(path.parent.name for path in RELEASED.glob("*/references.json")))
def release(request, tmp_path):
    return shutil.copytree(RELEASED / request.param, tmp_path / "release")


def assert_whole(dataset):
    for name, position, values in EXPECTED:
        assert_array_equal(dataset[name][position], values)


def test_index_opens_whole(open_dataset, release):
    assert_whole(open_dataset(release / "index"))
    fields = gribzarr.index(release / "index").fields()
    assert list(zip(fields.variable, fields.position, strict=True)) == [it[:2] for it in EXPECTED]


def test_index_takes_an_update(release):
    write(release / "grib/d.grib", message(8, dataTime=1800))
    dataset = xr.open_dataset(gribzarr.index(release / "grib", release / "index"))
    assert_whole(dataset)
    assert_array_equal(dataset.t[2, 0, 1], ramp(8))


def test_references_open_whole(release):
    text = (release / "references.json").read_text().replace(PREFIX, f"{release.as_posix()}/")
    assert_whole(xr.open_dataset(json.loads(text), engine="kerchunk"))


if __name__ == "__main__":
    write_release(Path(sys.argv[1]).resolve())
