"""GRIB messages made with ecCodes, and ecCodes' own reading of them."""

import subprocess
import sys
from pathlib import Path

import eccodes
import numpy as np

ROWS, COLUMNS = 5, 8
MISSING = 9.999e20


def ramp(base, shape=(ROWS, COLUMNS)):
    """Values that tell one field from another, and one point from another."""
    return base + np.arange(np.prod(shape)).reshape(shape) / 64


def lat_lon_keys(rows, columns, north=50.0, west=10.0, spacing=None):
    spacing = spacing or (1.0 if max(rows, columns) <= 100 else 0.05)
    return {
        "Ni": columns,
        "Nj": rows,
        "latitudeOfFirstGridPointInDegrees": north,
        "latitudeOfLastGridPointInDegrees": north - (rows - 1) * spacing,
        "longitudeOfFirstGridPointInDegrees": west,
        "longitudeOfLastGridPointInDegrees": west + (columns - 1) * spacing,
        "iDirectionIncrementInDegrees": spacing,
        "jDirectionIncrementInDegrees": spacing,
    }


def message(values=0, *, edition=2, sample=None, packing=None, bits=16, **keys):
    """One message. `values` is an array, with NaN where missing, or the base of a ramp.

    Without `sample`, it is temperature at 500 hPa on a lat-lon grid of the values' shape, at
    2026-01-01 00:00. `keys` are set in order after that; lists are set as arrays.
    """
    values = ramp(values) if np.ndim(values) == 0 else np.asarray(values, dtype="f8")
    handle = eccodes.codes_grib_new_from_samples(sample or f"regular_ll_pl_grib{edition}")
    try:
        base = {} if sample else lat_lon_keys(*values.shape) | {"paramId": 130, "level": 500}
        for name, value in [*base.items(), ("dataDate", 20260101), ("dataTime", 0), *keys.items()]:
            if value is None:
                eccodes.codes_set_missing(handle, name)
            elif np.ndim(value):
                eccodes.codes_set_array(handle, name, value)
            else:
                eccodes.codes_set(handle, name, value)
        if np.isnan(values).any():
            eccodes.codes_set(handle, "missingValue", MISSING)
            eccodes.codes_set(handle, "bitmapPresent", 1)
        eccodes.codes_set(handle, "bitsPerValue", bits)
        eccodes.codes_set_values(handle, np.where(np.isnan(values), MISSING, values).ravel())
        if packing:
            eccodes.codes_set(handle, "packingType", packing)
        return eccodes.codes_get_message(handle)
    finally:
        eccodes.codes_release(handle)


def coded(centre, discipline, category, number, values=0, **keys):
    """A centre's GRIB2 parameter by its numbers."""
    code = {"discipline": discipline, "parameterCategory": category, "parameterNumber": number}
    return message(values, deleteLocalDefinition=1, centre=centre, **code, **keys)


def level(kind, value=0, scale=0, side="First"):
    """The keys of a surface of code table 4.5."""
    names = ("typeOf", "scaleFactorOf", "scaledValueOf")
    return {f"{name}{side}FixedSurface": it for name, it in zip(names, (kind, scale, value), strict=True)}


def layer(kind, first, second, scale=0):
    return level(kind, first, scale) | level(kind, second, scale, "Second")


def reference(encoded, dtype="f4"):
    """ecCodes' values of a message, in stored order, with NaN where missing."""
    handle = eccodes.codes_new_from_message(bytes(encoded))
    try:
        eccodes.codes_set(handle, "missingValue", MISSING)
        values = eccodes.codes_get_values(handle)
    finally:
        eccodes.codes_release(handle)
    return np.where(values == MISSING, np.nan, values).astype(dtype)


def write(path, *messages):
    """Writes messages, or any bytes, to a file, and gives its path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"".join(messages))
    return path


def sections(encoded):
    """The sections of a GRIB2 message after the first, as pairs of number and bytes."""
    found, at = [], 16
    while encoded[at : at + 4] != b"7777":
        length = int.from_bytes(encoded[at : at + 4])
        found.append((encoded[at + 4], encoded[at : at + length]))
        at += length
    return found


def assemble(first, *pieces):
    """A GRIB2 message of these sections, with the discipline of the message `first`."""
    body = b"".join(pieces) + b"7777"
    return first[:8] + (16 + len(body)).to_bytes(8) + body


def multi_field(first, *others, reuse_bitmap=False):
    """One GRIB2 message with the fields of several that are on one grid."""
    pieces = [piece for _, piece in sections(first)]
    for other in others:
        for number, piece in sections(other):
            if number >= 4:
                pieces.append(bytes([0, 0, 0, 6, 6, 254]) if number == 6 and reuse_bitmap else piece)
    return assemble(first, *pieces)


def forecast_value(run, step, level):
    return 1000 * run + 10 * step + level // 100


def forecast(folder, runs=(0, 6), steps=(0, 3, 6), levels=(500, 850), **keys):
    """Temperature in one file for each run (hours into 2026) and step; see `forecast_value`."""
    for run in runs:
        stamp = {"dataDate": 20260101 + run // 24, "dataTime": run % 24 * 100}
        for step in steps:
            fields = [
                message(forecast_value(run, step, level), **stamp, level=level, step=step, **keys)
                for level in levels
            ]
            write(Path(folder) / f"t{run:02}.f{step:03}.grib2", *fields)
    return Path(folder)


def command(*arguments, check=True, **options):
    """Runs the `gribzarr` command. With `check`, it must succeed."""
    line = [sys.executable, "-m", "gribzarr", *map(str, arguments)]
    done = subprocess.run(line, capture_output=True, encoding="utf-8", **options)
    assert not check or done.returncode == 0, done.stderr
    return done
