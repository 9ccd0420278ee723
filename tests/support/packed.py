"""Messages in every packing that ecCodes writes."""

import eccodes
import numpy as np
from fixtures import MISSING, message

# Each packing's edition, ecCodes' name for it, and the keys to set once it is chosen.
PACKINGS = {
    "5.0": (2, "grid_simple", {}),
    "5.1": (2, "grid_simple_matrix", {}),
    "5.2": (2, "grid_complex", {}),
    "5.3": (2, "grid_complex_spatial_differencing", {}),
    "5.4-single": (2, "grid_ieee", {"precision": 1}),
    "5.4-double": (2, "grid_ieee", {"precision": 2}),
    "5.40": (2, "grid_jpeg", {}),
    "5.41": (2, "grid_png", {}),
    "5.42": (2, "grid_ccsds", {}),
    "5.61": (2, "grid_simple_log_preprocessing", {}),
    "5.50001": (2, "grid_second_order_no_boustrophedonic", {}),
    "5.50002": (2, "grid_second_order", {}),
    "5.50002-reversing": (2, "grid_second_order", {"boustrophedonicOrdering": 1}),
    "grib1-simple": (1, "grid_simple", {}),
    "grib1-matrix": (1, "grid_simple_matrix", {}),
    "grib1-ieee-single": (1, "grid_ieee", {"precision": 1}),
    "grib1-ieee-double": (1, "grid_ieee", {"precision": 2}),
    "grib1-second-order-0": (1, "grid_second_order_no_SPD", {}),
    "grib1-second-order-1": (1, "grid_second_order_SPD1", {}),
    "grib1-second-order-2": (1, "grid_second_order", {}),
    "grib1-second-order-3": (1, "grid_second_order_SPD3", {}),
    "grib1-second-order-reversing": (1, "grid_second_order_boustrophedonic", {}),
}


def weather(shape, seed=0, gaps=False):
    """A smooth field that rests on its minimum in places, with NaN in patches if it has `gaps`."""
    random = np.random.default_rng(seed)
    rows, columns = np.indices(shape)
    values = 9 * np.sin(rows / 5 + seed) * np.cos(columns / 11) + random.normal(0, 0.05, shape)
    values = values.clip(-5, None) + 280
    if gaps:
        values[(random.random(shape) < 0.1) | (np.sin(rows / 3 + columns / 7) > 0.8)] = np.nan
    return values


def encode(values, edition, packing="grid_simple", packing_keys=None, **keys):
    """As `fixtures.message`, with keys that exist only in the packing."""
    handle = eccodes.codes_new_from_message(message(values, edition=edition, **keys))
    for key, value in {"missingValue": MISSING, "packingType": packing, **(packing_keys or {})}.items():
        eccodes.codes_set(handle, key, value)
    # ecCodes spoils the values when it changes to some packings.
    eccodes.codes_set_values(handle, np.nan_to_num(values, nan=MISSING).ravel())
    return finish(handle)


def finish(handle):
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return encoded


def key_of(encoded, key):
    handle = eccodes.codes_new_from_message(encoded)
    value = eccodes.codes_get(handle, key)
    eccodes.codes_release(handle)
    return value
