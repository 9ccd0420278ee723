"""ecCodes' definition files, which its wheel keeps inside a shared library."""

import ctypes
import re
from functools import cache
from importlib.metadata import files
from pathlib import Path

ROOT = "/MEMFS/definitions/"
LARGEST_FILE = 1 << 22


def installed(package: str, pattern: str) -> list[Path]:
    """The files of a package whose names match a glob."""
    return sorted(Path(file.locate()) for file in files(package) or [] if file.match(pattern))


@cache
def _library_path() -> Path:
    return installed("eccodeslib", "libeccodes_memfs.so")[0]


@cache
def _names() -> list[str]:
    found = re.findall(re.escape(ROOT).encode() + rb"([!-~]+)", _library_path().read_bytes())
    return sorted({name.decode() for name in found})


def matching(pattern: str) -> list[re.Match[str]]:
    """The paths that match a regular expression in full."""
    return [match for name in _names() if (match := re.fullmatch(pattern, name))]


@cache
def read(path: str) -> str:
    """A file without its comment lines; empty if there is none."""
    if path not in _names():
        return ""
    library, libc = ctypes.CDLL(str(_library_path())), ctypes.CDLL(None)
    library.codes_memfs_open.restype = ctypes.c_void_p
    stream = ctypes.c_void_p(library.codes_memfs_open((ROOT + path).encode()))
    buffer = ctypes.create_string_buffer(LARGEST_FILE)
    size = libc.fread(buffer, ctypes.c_size_t(1), ctypes.c_size_t(LARGEST_FILE), stream)
    libc.fclose(stream)
    return re.sub(r"(?m)^\s*#.*$", "", ctypes.string_at(buffer, size).decode(errors="replace"))


def code_table(path: str) -> list[tuple[str, str, str]]:
    """Each code, with its abbreviation and title."""
    rows = re.findall(r"(?m)^(\d+)[ \t]+(\S+)[ \t]*(.*)$", read(path))
    return [(code, abbreviation, " ".join(title.split())) for code, abbreviation, title in rows]
