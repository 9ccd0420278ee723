"""Options are real keywords, and every function that takes them has them all."""

import datetime
import inspect

import numpy as np
import pytest
import xarray as xr
from fixtures import message, write

import gribzarr
from gribzarr._core import OPTION_NAMES

FILTERS = {"variables", "levels", "steps", "members", "times", "match"}
OPENING = set(OPTION_NAMES) - {"prune", "rescan"}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (gribzarr.index, set(OPTION_NAMES)),
        (gribzarr.open_store, OPENING),
        (gribzarr.extract, OPENING),
        (gribzarr.export, OPENING),
        (gribzarr.Index.fields, FILTERS),
        (gribzarr.Index.keys, FILTERS),
    ],
)
def test_options_are_typed_keywords(function, options):
    parameters = inspect.signature(function).parameters
    assert parameters.keys() & set(OPTION_NAMES) == options
    assert all(it.kind != it.VAR_KEYWORD for it in parameters.values())
    assert not any("Any" in parameters[name].annotation for name in options)


def test_every_option_is_documented():
    assert [name for name in OPTION_NAMES if f"{name}: " not in gribzarr.index.__doc__] == []


@pytest.mark.parametrize("name", ["strict", "full_names", "match", "time_axis"])
def test_a_value_of_the_wrong_type_names_its_option(name, tmp_path):
    with pytest.raises(gribzarr.UsageError, match=name):
        gribzarr.index(write(tmp_path / "a", message()), **{name: [1]})


def test_the_engine_names_an_unknown_option(tmp_path):
    with pytest.raises(gribzarr.UsageError, match=r'no option "time_axes".*time_axis'):
        xr.open_dataset(write(tmp_path / "a", message()), engine="gribzarr", time_axes="valid")


def test_values_as_python_and_numpy_have_them(open_dataset, tmp_path):
    options = {"dtype": np.float64, "full_names": np.True_, "round_time": datetime.timedelta(minutes=2)}
    (variable,) = open_dataset(write(tmp_path / "a", message()), **options).values()
    assert variable.dtype == np.float64


def test_a_url_with_two_colons_names_the_cause(tmp_path):
    with pytest.raises(gribzarr.UsageError, match=r'"::".*open_store'):
        xr.open_zarr(f"gribzarr://{tmp_path}/a::b.grib")


def test_a_url_may_have_brackets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "a[1].grib", message())
    for path in ("./a[1].grib", tmp_path / "a[1].grib"):
        assert len(xr.open_zarr(f"gribzarr://{path}")) == 1
