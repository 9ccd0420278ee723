"""Bilinear regridding of decoded fields, from 3.7 million Lambert points onto 580,000, beside SciPy.

python benches/regrid.py
"""

import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import eccodes
import numpy as np
import pyproj
import scipy.sparse
import xarray as xr
from scipy.interpolate import RegularGridInterpolator
from scipy.ndimage import map_coordinates

import gribzarr

FIELDS = 8
# The grid of NOAA's National Blend of Models.
SOURCE = {
    "gridDefinitionTemplateNumber": 30,
    "shapeOfTheEarth": 8,
    "Nx": 2345,
    "Ny": 1597,
    "jScansPositively": 1,
    "latitudeOfFirstGridPoint": 19_229_000,
    "longitudeOfFirstGridPoint": 233_723_400,
    "LoV": 265_000_000,
    **dict.fromkeys(("LaD", "Latin1", "Latin2"), 25_000_000),
    **dict.fromkeys(("Dx", "Dy"), 2_539_703),
}
TARGET = np.linspace(24, 50, 520), np.linspace(-125, -70, 1120)


def fields() -> xr.DataArray:
    """Random fields in memory, on the source grid."""
    handle = eccodes.codes_grib_new_from_samples("GRIB2")
    for key, value in SOURCE.items():
        eccodes.codes_set(handle, key, value)
    eccodes.codes_set_values(handle, np.zeros(2345 * 1597))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "grid.grib2")
        path.write_bytes(eccodes.codes_get_message(handle))
        field = xr.open_dataset(path, engine="gribzarr").t_surface.squeeze().expand_dims(field=FIELDS)
    return field.copy(data=np.random.default_rng(0).random(field.shape, np.float32))


def best(work: Callable[[], object], repeats: int) -> float:
    """The least milliseconds that `work` takes."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


def weights(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, ...]) -> scipy.sparse.csr_array:
    """The matrix of bilinear weights, as xESMF and its kin apply it."""
    (down, row), (along, column) = np.modf(rows), np.modf(columns)
    corners = (row * shape[1] + column).astype(np.int32)[:, None] + np.int32([0, 1, shape[1], shape[1] + 1])
    parts = np.stack([(1 - down) * (1 - along), (1 - down) * along, down * (1 - along), down * along], axis=1)
    starts = np.arange(0, corners.size + 1, 4, dtype=np.int32)
    matrix = (parts.astype(np.float32).ravel(), corners.ravel(), starts)
    return scipy.sparse.csr_array(matrix, (rows.size, shape[0] * shape[1]))


def main() -> None:
    """Prints the time a field of each, with projection and planning left out."""
    data = fields()
    values, y, x = data.values, data.y.values, data.x.values
    print(f"first call, with planning: {best(lambda: gribzarr.regrid(data[0], TARGET), 1):.0f} ms")
    crs = pyproj.CRS(data.crs.attrs["crs_wkt"])
    project = pyproj.Transformer.from_crs(crs.source_crs, crs, always_xy=True).transform
    at_x, at_y = project(*(axis.ravel() for axis in np.meshgrid(*TARGET[::-1])))
    cells = np.stack([(at_y - y[0]) / (y[1] - y[0]), (at_x - x[0]) / (x[1] - x[0])])
    matrix = weights(cells[0], cells[1], values.shape[1:])
    contenders = {
        "gribzarr.regrid": lambda: gribzarr.regrid(data, TARGET).values,
        "gribzarr.regrid, a field a call": lambda: [gribzarr.regrid(it, TARGET).values for it in data],
        "scipy.sparse, weights made beforehand": lambda: [matrix @ it.ravel() for it in values],
        "scipy.ndimage.map_coordinates": lambda: [map_coordinates(it, cells, order=1) for it in values],
        "scipy RegularGridInterpolator": lambda: [
            RegularGridInterpolator((y, x), it)((at_y, at_x)) for it in values
        ],
    }
    expected = np.ravel(gribzarr.regrid(data, TARGET))
    print(f"{values[0].size} points onto {at_x.size}, {FIELDS} fields, {gribzarr.threads()} threads")
    for name, work in contenders.items():
        np.testing.assert_allclose(np.ravel(work()), expected, atol=1e-5)
        print(f"{name:40}{best(work, 10 if name.startswith('gribzarr') else 3) / FIELDS:7.2f} ms a field")


if __name__ == "__main__":
    main()
