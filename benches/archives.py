"""Archives made by restamping real messages with new times and levels."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path

import eccodes

LEVELS = (850, 700, 500, 250)
START = datetime(2026, 1, 1)


def find(real: Path, name: str) -> Path:
    found = next(real.rglob(name), None)
    if found is None:
        raise FileNotFoundError(f"this part of the benchmark needs a file named {name} below {real}")
    return found


def handles(path: Path, split: bool = True) -> Iterator[int]:
    """Each field of a file or, without `split`, each message."""
    (eccodes.codes_grib_multi_support_on if split else eccodes.codes_grib_multi_support_off)()
    with path.open("rb") as file:
        try:
            while (handle := eccodes.codes_grib_new_from_file(file)) is not None:
                yield handle
                eccodes.codes_release(handle)
        finally:
            eccodes.codes_grib_multi_support_reset_file(file)
            eccodes.codes_grib_multi_support_off()


def shifted(messages: bytes, shift: timedelta) -> bytes:
    """GRIB2 messages with their reference times, and the ends of template 4.8's windows, moved."""
    moved, at = bytearray(messages), 0

    def move(at: int) -> None:
        time = datetime(int.from_bytes(moved[at : at + 2]), *moved[at + 2 : at + 7]) + shift
        moved[at : at + 7] = time.year.to_bytes(2) + bytes(time.timetuple()[1:6])

    while (at := moved.find(b"GRIB", at)) >= 0:
        at += 16
        while moved[at : at + 4] != b"7777":
            if moved[at + 4] == 1:
                move(at + 12)
            elif moved[at + 4] == 4 and moved[at + 7 : at + 9] == b"\0\x08":
                move(at + 34)
            at += int.from_bytes(moved[at : at + 4])
    return bytes(moved)


def hourly_copies(folder: Path, messages: bytes, files: int) -> list[Path]:
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{hour:05}.grib2" for hour in range(files)]
    for hour, path in enumerate(paths):
        if not path.exists():
            path.write_bytes(shifted(messages, timedelta(hours=hour)))
    return paths


def temperature_archive(folder: Path, real: Path, files: int, levels: tuple[int, ...] = LEVELS) -> list[Path]:
    """A file's first field, as hourly temperature on pressure levels. Its packed data is untouched."""
    keys = {"dataDate": int(f"{START:%Y%m%d}"), "dataTime": 0, "forecastTime": 0, "discipline": 0}
    keys |= {"parameterCategory": 0, "parameterNumber": 0, "typeOfFirstFixedSurface": 100}
    fields, stack = handles(real), []
    handle = next(fields)
    for level in levels:
        surface = {"scaleFactorOfFirstFixedSurface": 0, "scaledValueOfFirstFixedSurface": 100 * level}
        for name, value in (keys | surface).items():
            eccodes.codes_set(handle, name, value)
        stack.append(eccodes.codes_get_message(handle))
    return hourly_copies(folder, b"".join(stack), files)
