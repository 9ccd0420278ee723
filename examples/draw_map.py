"""Draws the README's picture from a file of HRRR's surface temperature. It needs matplotlib.

python examples/draw_map.py hrrr.t06z.wrfsfcf01.grib2 docs/hrrr.png
"""

import sys

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr

import gribzarr

source, picture = sys.argv[1:]
(field,) = (
    xr.open_dataset(source, engine="gribzarr", variables="t", levels="surface").squeeze().data_vars.values()
)
box = {"latitude": np.arange(36.5, 41.5, 0.02), "longitude": np.arange(-109.5, -102, 0.02)}
maps = {
    "On its Lambert grid": field,
    "Colorado, regridded to latitude and longitude": gribzarr.regrid(field, box),
}

figure, panels = plt.subplots(1, 2, figsize=(10, 3.2), width_ratios=(1.7, 1.2), layout="constrained")
low, high = np.percentile(field - 273.15, [0.5, 99.5])
for panel, (title, values) in zip(panels, maps.items(), strict=True):
    image = panel.imshow(values - 273.15, origin="lower", cmap="RdYlBu_r", vmin=low, vmax=high, aspect="auto")
    panel.set_title(title, fontsize=10)
    panel.set_axis_off()
figure.colorbar(image, label=f"{field.long_name} (°C)")
figure.savefig(picture, dpi=90)
