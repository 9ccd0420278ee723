"""Builds and loads the stand-in for NVIDIA's driver."""

import ctypes
import subprocess
from pathlib import Path

from .ptx import KERNELS, wheel

# Undefined behaviour on the host, such as a shift by 32 or a misaligned vector, traps.
FLAGS = [
    *("-std=c++20", "-O1", "-shared", "-fPIC", "-Wall", "-Wno-unknown-pragmas"),
    *("-ffp-contract=off", "-fno-strict-aliasing", "-U_FORTIFY_SOURCE", "-Wl,-Bsymbolic,-soname,libcuda.so"),
    *("-fsanitize=shift,alignment,integer-divide-by-zero", "-fsanitize-undefined-trap-on-error"),
]
KINDS = ("absent", "decoded", "simple", "complex", "ccsds")
COUNTS = ("allocations", "uploaded_bytes", "batches", "most_busy_streams", "doubts", *KINDS)


class Controls(ctypes.Structure):
    """As in libcuda.cpp."""

    _fields_ = tuple(
        (name, ctypes.c_uint64)
        for name in (
            *("driver_version", "capability", "capacity", "calls_to_failure"),
            *("device_bytes", "peak_device_bytes", "pinned_bytes", *COUNTS),
        )
    )

    def reset_counts(self):
        self.peak_device_bytes = self.device_bytes
        for name in COUNTS:
            setattr(self, name, 0)


def build(folder):
    library = Path(folder) / "libcuda.so"
    includes = [f"-I{KERNELS}", f"-isystem{wheel('cuda_runtime') / 'include'}"]
    subprocess.run(
        ["c++", *FLAGS, *includes, Path(__file__).parent / "libcuda.cpp", "-o", library], check=True
    )
    return library


def load(library):
    """From here on, whatever asks this process for libcuda.so gets the stand-in."""
    return Controls.in_dll(ctypes.CDLL(library), "emulator_controls")
