import os
import signal
from pathlib import Path

import pytest
import xarray as xr

import gribzarr

SHARED = Path(__file__).resolve().parents[2] / "shared"

# Background jobs start with Ctrl-C ignored, and the processes that tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# No test may find real cloud credentials, or ask a metadata address for some.
for name in [name for name in os.environ if name.startswith(("AWS_", "AZURE_", "GOOGLE_"))]:
    del os.environ[name]
os.environ.update(
    AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
)


@pytest.fixture(scope="session")
def corpus():
    """The folder of real GRIB files, where there is one."""
    folder = Path(os.environ.get("GRIBZARR_CORPUS", SHARED / "corpus"))
    if not folder.is_dir():
        pytest.skip("no corpus of real files; GRIBZARR_CORPUS names one")
    return folder


def open_by_url(source, chunks=None, **options):
    return xr.open_zarr(f"gribzarr://{source}", chunks=chunks, storage_options=options or None)


def open_by_store(source, chunks=None, **options):
    return xr.open_zarr(gribzarr.open_store(source, **options), chunks=chunks)


def open_by_engine(source, chunks=None, **options):
    return xr.open_dataset(source, engine="gribzarr", chunks=chunks, **options)


@pytest.fixture(params=[open_by_url, open_by_store, open_by_engine], ids=["url", "store", "engine"])
def open_dataset(request):
    """Each of the three ways of opening, as `open_dataset(source, chunks=None, **options)`."""
    return request.param
