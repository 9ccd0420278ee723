"""Writes a small made-up forecast with ecCodes: two runs of five steps, in three packings."""

import sys
from pathlib import Path

import eccodes
import numpy as np

LATITUDE, LONGITUDE = np.radians(np.mgrid[90:-91:-1, 0:360])
GRID = {
    "Ni": 360,
    "Nj": 181,
    "latitudeOfFirstGridPointInDegrees": 90,
    "latitudeOfLastGridPointInDegrees": -90,
    "longitudeOfFirstGridPointInDegrees": 0,
    "longitudeOfLastGridPointInDegrees": 359,
    "iDirectionIncrementInDegrees": 1,
    "jDirectionIncrementInDegrees": 1,
}


def fields(hour: int, step: int) -> list[tuple[dict[str, object], np.ndarray]]:
    """The keys and values of each field: a wave that travels east."""
    wave = np.sin(5 * LONGITUDE - (hour + step) / 8) * np.sin(2 * LATITUDE)
    warmth = 50 * np.cos(LATITUDE) + 6 * wave
    simple = [({"shortName": "2t"}, 250 + warmth)]
    simple += [({"shortName": "10u"}, 12 * wave), ({"shortName": "10v"}, 9 * np.roll(wave, 18, axis=1))]
    if step:
        rain = {"productDefinitionTemplateNumber": 8, "paramId": 228228, "stepRange": f"0-{step}"}
        simple.append((rain | {"packingType": "grid_complex"}, step * np.maximum(wave, 0)))
    aloft = {"typeOfLevel": "isobaricInhPa", "shortName": "t", "packingType": "grid_ccsds"}
    return simple + [(aloft | {"level": level}, 170 + level / 13 + warmth) for level in (850, 500, 250)]


def main(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for hour in (0, 12):
        for step in range(0, 25, 6):
            with open(folder / f"forecast.t{hour:02}z.f{step:03}.grib2", "wb") as file:
                for keys, values in fields(hour, step):
                    handle = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib2")
                    when = {"dataDate": 20260101, "dataTime": 100 * hour, "step": step}
                    packing = keys.pop("packingType", "grid_simple")
                    for name, value in (GRID | when | keys | {"bitsPerValue": 12}).items():
                        eccodes.codes_set(handle, name, value)
                    eccodes.codes_set_values(handle, values.ravel())
                    eccodes.codes_set(handle, "packingType", packing)
                    eccodes.codes_write(handle, file)
                    eccodes.codes_release(handle)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
