"""Fixtures for the CUDA tests.

They run on the emulator, or on the real driver if GRIBZARR_GPU_SAMPLES names a folder of samples, as
`check.sh` does.
"""

import ctypes
import functools
import gc
import os
import shutil
import struct
from pathlib import Path

import numpy as np
import pytest

import gribzarr

from . import emulator
from .ptx import wheel

DRIVER = "libcuda.so.1"
REAL_SAMPLES = os.environ.get("GRIBZARR_GPU_SAMPLES")
emulated = pytest.mark.skipif(bool(REAL_SAMPLES), reason="it steers the emulator")


# Each module that imports a fixture gets an instance of its own, but a process needs one driver.
build_emulator = functools.cache(emulator.build)


@pytest.fixture(scope="session")
def samples(tmp_path_factory):
    if REAL_SAMPLES:
        return Path(REAL_SAMPLES)
    from .samples import write_samples

    folder = tmp_path_factory.getbasetemp() / "cuda-samples"
    return folder if folder.exists() else write_samples(folder)


@pytest.fixture(scope="session")
def library(tmp_path_factory):
    """The driver's file."""
    if REAL_SAMPLES:
        return DRIVER
    if not wheel("cuda_runtime") or not shutil.which("c++"):
        pytest.skip("the CUDA emulator needs a C++ compiler and the nvidia-cuda-runtime-cu12 wheel")
    return build_emulator(tmp_path_factory.getbasetemp())


@pytest.fixture
def gpu(library):
    """The emulator's controls and counts, or None on a real GPU."""
    if REAL_SAMPLES:
        yield None
        return
    controls = emulator.load(library)
    controls.reset_counts()
    capacity = controls.capacity
    yield controls
    controls.capacity, controls.calls_to_failure = capacity, 0


@pytest.fixture
def field(samples):
    return (samples / "kernels" / "complex-bitmap.grib").read_bytes()


def settled(gpu):
    """The device and page-locked bytes that are still held once all that can be is freed."""
    gc.collect()
    gribzarr.release()
    return gpu.device_bytes, gpu.pinned_bytes


def assert_same_bits(actual, expected):
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    np.testing.assert_array_equal(actual.view(f"u{actual.itemsize}"), expected.view(f"u{actual.itemsize}"))


def at_step(encoded, step):
    """A GRIB2 message with another forecast time."""
    at = 16
    while encoded[at + 4] != 4:
        at += int.from_bytes(encoded[at : at + 4])
    return encoded[: at + 18] + struct.pack(">I", step) + encoded[at + 22 :]


class Neighbour:
    """Another library in the process, with its own stream on one device."""

    def __init__(self, library, ordinal=0):
        self.driver, self.context, self.stream = ctypes.CDLL(library), ctypes.c_void_p(), ctypes.c_void_p()
        self.call("cuInit", 0)
        self.call("cuDevicePrimaryCtxRetain", ctypes.byref(self.context), ordinal)

    def call(self, name, *arguments):
        assert getattr(self.driver, name)(*arguments) == 0, name

    def __enter__(self):
        self.call("cuCtxPushCurrent_v2", self.context)
        self.call("cuStreamCreate", ctypes.byref(self.stream), 1)
        return self

    def __exit__(self, *_):
        self.finish()
        self.call("cuStreamDestroy_v2", self.stream)
        self.call("cuCtxPopCurrent_v2", ctypes.byref(ctypes.c_void_p()))

    def finish(self):
        self.call("cuStreamSynchronize", self.stream)

    def queue_zeroing(self, address, size):
        self.call("cuMemsetD8Async", ctypes.c_uint64(address), 0, ctypes.c_size_t(size), self.stream)

    def read(self, address, shape, dtype):
        """Copies device memory without waiting for any stream."""
        values = np.empty(shape, dtype)
        self.call("cuMemcpyDtoH_v2", values.ctypes, ctypes.c_uint64(address), ctypes.c_size_t(values.nbytes))
        return values
