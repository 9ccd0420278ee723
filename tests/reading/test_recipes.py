"""The code in docs/recipes.md and the README, on generated files."""

import gzip
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures import lat_lon_keys, message, write
from numpy.testing import assert_allclose

ROOT = Path(__file__).parents[2]
SHAPE = (20, 30)
WEST = lat_lon_keys(*SHAPE, north=50, west=240)


def blocks(text):
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def field(value, **keys):
    return message(np.full(SHAPE, float(value)), **WEST, **keys)


def run(heading, source, count=1):
    """Runs the first blocks under a heading with another source, and gives their `result`."""
    preamble, *sections = (ROOT / "docs/recipes.md").read_text("utf-8").split("\n## ")
    (section,) = (text for text in sections if text.startswith(heading))
    code = "\n".join(blocks(preamble) + blocks(section)[:count])
    names = {}
    exec(re.sub(r'source = ".*"', lambda _: f"source = {str(source)!r}", code), names)
    return names["result"]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def hours():
    return write("hours", *(field(hour, paramId=167, step=hour) for hour in range(48)))


def test_hrrr():
    winds = [
        field(size * step, paramId=name, step=step) for name, size in ((165, 3), (166, 4)) for step in (1, 2)
    ]
    others = [*winds, field(0), field(0, paramId=167, step=1)]
    assert_allclose(run("GFS or HRRR", write("hrrr", *others)), np.full((1, 5, 8), 10))


def test_ecmwf():
    keys = {"productDefinitionTemplateNumber": 1, "level": 850}
    members = [field(270 + 2 * number, **keys, number=number) for number in range(4)]
    assert_allclose(run("ECMWF", write("enfo", *members)), 0.5)


def test_era5(hours):
    assert_allclose(run("ERA5", hours)[:, 0, 0], [11.5, 35.5])


def test_mrms():
    rate = {"centre": 161, "discipline": 209, "parameterCategory": 6, "parameterNumber": 1}
    rate |= {"typeOfLevel": "heightAboveSea", "level": 0}
    for minute, value in ((0, 2), (2, -3), (4, 4)):
        write(
            f"mrms/{minute}.grib2.gz", gzip.compress(field(value, **rate, minute=minute, second=minute + 7))
        )
    assert_allclose(run("MRMS", "mrms"), 3)


def test_stations(hours):
    assert_allclose(run("Station", hours), np.arange(48.0).repeat(2).reshape(48, 2), rtol=1e-6)


def test_samples(hours):
    assert_allclose(np.array(run("A PyTorch", hours))[:, 0, 0], [0, 1])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_loader(hours):
    pytest.importorskip("torch")
    now, later = run("A PyTorch", hours, count=2)
    assert_allclose(later - now, np.ones((8, *SHAPE)))


def test_readme():
    subprocess.run([sys.executable, ROOT / "examples/make_collection.py", "example/grib"], check=True)
    names = {}
    exec(blocks((ROOT / "README.md").read_text("utf-8"))[0], names)
    assert names["ds"].t.shape == (2, 5, 3, 181, 360)
    assert names["oslo"].notnull().all()
