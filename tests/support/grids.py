"""A small grid of each kind, as ecCodes' keys, and messages on them."""

import eccodes
import numpy as np
import xarray as xr
from fixtures import assemble, sections, write

U, V = {"paramId": 131}, {"paramId": 132}


def degrees(**keys):
    return {f"{name}InDegrees": float(value) for name, value in keys.items()}


def first(latitude, longitude):
    return degrees(latitudeOfFirstGridPoint=latitude, longitudeOfFirstGridPoint=longitude)


def last(latitude, longitude):
    return degrees(latitudeOfLastGridPoint=latitude, longitudeOfLastGridPoint=longitude)


def box(latitudes, longitudes, rows, columns):
    steps = degrees(
        iDirectionIncrement=(longitudes[1] - longitudes[0]) % 360 / (columns - 1),
        jDirectionIncrement=abs(latitudes[1] - latitudes[0]) / (rows - 1),
    )
    ends = first(latitudes[0], longitudes[0]) | last(latitudes[1], longitudes[1])
    return {"Ni": columns, "Nj": rows, "jScansPositively": int(latitudes[1] > latitudes[0]), **ends, **steps}


def template(number, **keys):
    return {"gridDefinitionTemplateNumber": number, "shapeOfTheEarth": 6, **keys}


def plane(latitude, longitude, metres=50_000):
    return {"Nx": 40, "Ny": 30, "jScansPositively": 1, "DxInMetres": metres, "DyInMetres": metres} | first(
        latitude, longitude
    )


def cone(meridian, one, other):
    return {"LoV": meridian * 10**6, "LaD": one * 10**6, "Latin1": one * 10**6, "Latin2": other * 10**6}


def gaussian(n):
    """The latitudes, from NumPy's Gauss-Legendre nodes."""
    return np.degrees(np.arcsin(np.polynomial.legendre.leggauss(2 * n)[0]))[::-1]


POLE = degrees(latitudeOfSouthernPole=-40, longitudeOfSouthernPole=10)
WGS84 = {"shapeOfTheEarth": 5}
GRIB1 = {"sample": "GRIB1", "paramId": 130}
MERCATOR = {"Ni": 40, "Nj": 30, "jScansPositively": 1, "DiInMetres": 50_000, "DjInMetres": 50_000}
MERCATOR |= degrees(LaD=20) | first(10, 170) | last(23.268, 188.662)
OCTAHEDRAL = np.r_[20:84:4, 80:16:-4]
LAMBERT = template(30) | plane(30, 245) | cone(262, 38, 38)

PROJECTED = {
    "lambert": LAMBERT,
    "lambert secant spheroid": template(30) | WGS84 | plane(40, 350) | cone(10, 35, 60),
    "lambert south": template(30, projectionCentreFlag=128) | plane(-45, 130) | cone(145, -30, -50),
    "lambert grib1": GRIB1
    | {"gridType": "lambert"}
    | plane(30, 245)
    | degrees(LoV=262, Latin1=25, Latin2=25),
    "polar": template(20, LaD=60_000_000, orientationOfTheGrid=250_000_000) | plane(72, 200, 100_000),
    "polar south": template(20, LaD=-71_000_000, orientationOfTheGrid=0, projectionCentreFlag=128)
    | WGS84
    | plane(-60, 215),
    "polar grib1": GRIB1
    | {"gridType": "polar_stereographic"}
    | plane(40, 235)
    | degrees(orientationOfTheGrid=255),
    "polar south grib1": GRIB1
    | {"gridType": "polar_stereographic", "projectionCentreFlag": 128}
    | plane(-60, 215)
    | degrees(orientationOfTheGrid=0),
    "mercator": template(10) | MERCATOR,
    "mercator grib1": GRIB1 | {"gridType": "mercator"} | MERCATOR,
    "albers": template(31)
    | WGS84
    | {"Nx": 40, "Ny": 30, "jScansPositively": 1, "Dx": 50_000_000, "Dy": 50_000_000}
    | first(30, 250)
    | cone(264, 29, 45),
    "azimuthal": template(140, Nx=40, Ny=30, jScansPositively=1, Dx=50_000_000, Dy=50_000_000)
    | WGS84
    | first(40, 350)
    | degrees(standardParallel=52, centralLongitude=10),
    "transverse mercator": template(12, Ni=40, Nj=30, jScansPositively=1, Di=2_000_000, Dj=4_000_000)
    | {
        "shapeOfTheEarth": 9,
        "latitudeOfReferencePoint": 49_000_000,
        "longitudeOfReferencePoint": -2_000_000,
        "scaleFactorAtReferencePoint": 0.9996012717,
        "XR": 40_000_000,
        "YR": -10_000_000,
        "X1": 0,
        "Y1": 0,
        "X2": 78_000_000,
        "Y2": 116_000_000,
    },
    "space view": template(90, Nx=60, Ny=60, dx=58, dy=58, Xp=30_000, Yp=30_000, Nr=6_610_700)
    | {
        "shapeOfTheEarth": 6,
        "latitudeOfSubSatellitePoint": 0,
        "longitudeOfSubSatellitePoint": 9_500_000,
        "orientationOfTheGrid": 0,
        "Xo": 0,
        "Yo": 0,
    },
    "rotated": template(1) | box((-10, 12), (345, 15), 23, 31) | POLE,
    "rotated grib1": GRIB1 | {"gridType": "rotated_ll"} | box((12, -10), (-15, 15), 23, 31) | POLE,
}
GRIDS = PROJECTED | {
    "global": box((90, -90), (0, 357), 61, 120),
    "global grib1": GRIB1 | box((90, -90), (-180, 177), 61, 120),
    "date line": box((-20, 20), (160, 200), 21, 41),
    "greenwich": box((60, 40), (340, 20), 21, 41),
    "gaussian": template(40, Ni=64, Nj=32, N=16)
    | first(gaussian(16)[0], 0)
    | last(-gaussian(16)[0], 354.375)
    | degrees(iDirectionIncrement=5.625),
    "reduced": {"sample": "reduced_gg_pl_32_grib2"},
    "reduced grib1": {"sample": "reduced_gg_pl_32_grib1"},
    "octahedral": {"sample": "reduced_gg_pl_32_grib2", "N": 16, "Nj": 32, "pl": OCTAHEDRAL}
    | first(gaussian(16)[0], 0)
    | last(-gaussian(16)[0], 355.5),
    "reduced area": {
        "sample": "reduced_gg_pl_32_grib2",
        "N": 16,
        "Nj": 12,
        "pl": OCTAHEDRAL[6:18],
        "points": 351,
    }
    | first(gaussian(16)[6], 20)
    | last(gaussian(16)[17], 181),
    "reduced rotated": {"sample": "reduced_rotated_gg_pl_32_grib2"} | POLE,
    "reduced lat-lon": {
        "sample": "reduced_ll_sfc_grib2",
        "discipline": 0,
        "parameterCategory": 0,
        "parameterNumber": 0,
        "typeOfFirstFixedSurface": 100,
        "scaleFactorOfFirstFixedSurface": 0,
        "scaledValueOfFirstFixedSurface": 50_000,
        "Nj": 31,
        "pl": np.r_[0, 0, 30:58:2, 54:28:-2, 0, 0],
    }
    | first(90, 0)
    | last(-90, 360 - 360 / 56)
    | degrees(jDirectionIncrement=6),
    "healpix ring": template(150, Nside=8, orderingConvention="ring", points=768)
    | degrees(longitudeOfFirstGridPoint=45),
    "healpix nested": template(150, Nside=8, orderingConvention="nested", points=768)
    | degrees(longitudeOfFirstGridPoint=45),
    "staggered": box((60, 40), (0, 30), 21, 31) | {"scanningMode": 0x04},
}


def message(keys, values=None):
    """A field in double precision or, in GRIB1, 24 bits. By default its values count its points."""
    keys = dict(keys)
    handle = eccodes.codes_grib_new_from_samples(keys.pop("sample", "GRIB2"))
    points = keys.pop("points", None)
    if eccodes.codes_get(handle, "typeOfLevel") == "surface":
        # On a pressure level, temperature and wind have their plain names.
        keys = {"typeOfLevel": "isobaricInhPa", "level": 500} | keys
    for key, value in keys.items():
        (eccodes.codes_set_array if np.ndim(value) else eccodes.codes_set)(handle, key, value)
    if values is None:
        values = np.arange(points or count(handle), dtype=float)
    if eccodes.codes_get(handle, "edition") == 2:
        eccodes.codes_set(handle, "numberOfDataPoints", np.size(values))
    eccodes.codes_set(handle, "bitsPerValue", 24)
    if np.isnan(values).any():
        eccodes.codes_set(handle, "bitmapPresent", 1)
    eccodes.codes_set_values(handle, np.nan_to_num(np.ravel(values), nan=9999))
    encoded = eccodes.codes_get_message(handle)
    eccodes.codes_release(handle)
    return encoded


def listed(latitudes, longitudes):
    """A message on template 3.130, which ecCodes cannot write."""
    unplaced = message({"gridDefinitionTemplateNumber": 101, "points": len(latitudes)})
    angles = np.round(np.stack([latitudes, longitudes], axis=1) * 1e6).astype(int)
    octets = (abs(angles) | (angles < 0) << 31).astype(">u4").tobytes()
    parts, earth = dict(sections(unplaced)), bytes([6, *[0] * 15])
    parts[3] = (30 + len(octets)).to_bytes(4) + parts[3][4:12] + (130).to_bytes(2) + earth + octets
    return assemble(unplaced, *parts.values())


def count(handle):
    if eccodes.codes_get(handle, "gridType").startswith("reduced"):
        return eccodes.codes_get_array(handle, "pl").sum()
    return eccodes.codes_get(handle, "Ni") * eccodes.codes_get(handle, "Nj")


def eccodes_points(encoded):
    handle = eccodes.codes_new_from_message(encoded)
    try:
        return [eccodes.codes_get_array(handle, key) for key in ("latitudes", "longitudes")]
    finally:
        eccodes.codes_release(handle)


def opened(path, *messages, **options):
    return xr.open_dataset(write(path, *messages), engine="gribzarr", **options)


def points(data):
    """The latitude and longitude of each value of one field."""
    return [np.ravel(axis) for axis in xr.broadcast(data["latitude"], data["longitude"])]


def vectors(latitude, longitude):
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)


def apart(ours, theirs):
    """The degrees between pairs of places."""
    return np.degrees(np.linalg.norm(vectors(*ours) - vectors(*theirs), axis=-1))
