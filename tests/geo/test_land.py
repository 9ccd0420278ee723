"""The land masks and orography of real files must lie on real land, as NOAA's GLOBE survey has it."""

import re

import numpy as np
import pytest
import xarray as xr

import gribzarr

pytestmark = pytest.mark.filterwarnings("ignore::gribzarr.GribzarrWarning")
MASK = re.compile("land[- ]sea mask|land cover", re.IGNORECASE)
HEIGHT = re.compile(
    "orography|model terrain height|geopotential|geopotential height|geometrical height.*", re.IGNORECASE
)
# Metres above which even the ripples of a spectral model are not at sea.
HIGH = 300
# Lakes, and the coasts of coarse grids, are up to 6% of the points.
TOLERANCE = 0.08


def ground_fields(data):
    """The first field of each land mask and of each height of the ground, and which of the two it is."""
    for variable in data.data_vars.values():
        name, level = (variable.attrs.get(key, "") for key in ("GRIB_name", "GRIB_typeOfLevel"))
        # ECMWF codes the ground's geopotential on model level 1, and HIRLAM at a height of 0.
        lowest = {"surface": None, "heightAboveGround": 0} | ({"hybrid": 1} if name == "Geopotential" else {})
        if not (MASK.match(name) or (HEIGHT.fullmatch(name) and level in lowest)):
            continue
        places = [it for key, it in variable.coords.items() if re.fullmatch(r"l\w+itude(_\d+)?", key)]
        if (level in variable.dims and lowest[level] not in variable[level]) or not places:
            continue
        variable = variable.sel({level: lowest[level]}) if level in variable.dims else variable
        grid = {dim for it in places for dim in it.dims}
        others = [dim for dim in variable.dims if dim not in grid]
        # A sample of the points is enough, and quick.
        step = max(1, int((np.prod([variable.sizes[dim] for dim in grid]) / 50_000) ** (1 / len(grid))))
        variable = variable.isel(dict.fromkeys(grid, slice(None, None, step)))
        fields = (
            variable.isel(dict(zip(others, at, strict=True))).load()
            for at in np.ndindex(*map(variable.sizes.get, others))
        )
        field = next((field for field in fields if field.notnull().any()), None)
        if field is not None and field.max() > field.min():
            yield bool(MASK.match(name)), field / (9.80665 if name == "Geopotential" else 1)


def misplaced_share(is_mask, field, is_land, shift=0):
    """The share of a mask's points that are wrong, or the share of high ground that is at sea."""
    names = sorted(key for key in field.coords if re.fullmatch(r"l\w+itude(_\d+)?", key))
    values, latitude, longitude = (np.ravel(it) for it in xr.broadcast(field, *(field[it] for it in names)))
    # The survey has ice shelves as land, which models differ on.
    known = np.isfinite(values + latitude) & (latitude > -65)
    land = is_land(latitude[known], (longitude[known] + shift + 180) % 360 - 180)
    wrong = (
        land != (values[known] > 0.5) if is_mask else ~land[values[known] > max(HIGH, np.nanmax(values) / 20)]
    )
    return wrong.mean() if wrong.size else 0.0


def test_land_is_on_land(corpus):
    is_land = pytest.importorskip("global_land_mask").is_land
    shares, shifted = {}, []
    for path in sorted(corpus.rglob("*")):
        # The values of these files are not the model's.
        if not path.is_file() or "stripped" in path.parent.name or path.name.startswith("faked"):
            continue
        try:
            data = xr.open_dataset(path, engine="gribzarr")
        except gribzarr.GribzarrError:
            continue
        for is_mask, field in ground_fields(data):
            shares[f"{path.relative_to(corpus)} {field.name}"] = misplaced_share(is_mask, field, is_land)
            shifted.append(misplaced_share(is_mask, field, is_land, shift=20))
    assert {name: share for name, share in shares.items() if share > TOLERANCE} == {}
    # The check has teeth: 20 degrees out, which is what ARPEGE's rows can be, fails it.
    assert sum(share > TOLERANCE for share in shifted) >= 10
