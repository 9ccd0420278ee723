#!/usr/bin/env bash
# Sets everything up, makes a small collection, indexes it and opens it.
set -euo pipefail
cd "$(dirname "$0")/.."
bash .ci/setup example
. .venv/bin/activate
set -x
python examples/make_collection.py example/grib
gribzarr index example/grib -o example/forecast.gribzarr
gribzarr info example/forecast.gribzarr
python -c 'import xarray as xr; print(xr.open_zarr("gribzarr://example/forecast.gribzarr").mean().compute())'
