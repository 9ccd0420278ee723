"""The CUDA path among other libraries and processes, and where there is no usable GPU."""

import ctypes
import json
import os
import subprocess
import sys
import types

import numpy as np
import pytest
import zarr

import gribzarr
from gpu.support import Neighbour, assert_same_bits, emulated, field, gpu, library, samples, settled

__all__ = ["field", "gpu", "library", "samples"]


class Tensor(ctypes.Structure):
    """DLPack's DLTensor."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


def tensor_in(capsule, is_versioned):
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    name = b"dltensor_versioned" if is_versioned else b"dltensor"
    address = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, name)
    return Tensor.from_address(address + 32 * is_versioned)


@pytest.mark.parametrize("version", [None, (1, 1)])
def test_numpy_parses_our_dlpack_tensors_and_frees_them(gpu, library, field, version):
    expected, before = gribzarr.decode(field, dtype="f8")[3:9], gpu and settled(gpu)
    values = gribzarr.decode(field, dtype="f8", device="cuda")[3:9]
    assert values.__dlpack_device__() == (2, 0)
    values.__dlpack__(max_version=version)
    capsule = values.__dlpack__(stream=1, max_version=version)
    del values
    gribzarr.release()
    tensor = tensor_in(capsule, bool(version))
    assert list(tensor.device) == [2, 0]
    with Neighbour(library) as other:
        on_host = other.read(tensor.data, expected.shape, "f8")
    # NumPy takes only host memory, so the tensor is pointed at a copy.
    tensor.data, tensor.device[0] = on_host.ctypes.data, 1
    taken = np.from_dlpack(types.SimpleNamespace(__dlpack__=lambda **_: capsule))
    assert_same_bits(taken, expected)
    assert not gpu or settled(gpu) != before
    del taken
    assert not gpu or settled(gpu) == before


def test_dlpack_copies_only_to_the_host(gpu, field):
    values = gribzarr.decode(field, device="cuda")
    assert_same_bits(np.from_dlpack(values, device="cpu"), gribzarr.decode(field))
    for options in ({"copy": True}, {"dl_device": (2, 1)}, {"dl_device": (1, 0), "copy": False}):
        with pytest.raises(BufferError):
            values.__dlpack__(**options)


def test_results_are_complete_on_return(gpu, library, field):
    with Neighbour(library) as other:
        values = gribzarr.decode(field, device="cuda")
        interface = values.__cuda_array_interface__
        assert (interface["version"], interface["stream"], interface["strides"]) == (3, None, None)
        seen = other.read(interface["data"][0], interface["shape"], interface["typestr"])
    assert_same_bits(seen, gribzarr.decode(field))


@pytest.mark.parametrize("release", [False, True])
def test_a_dropped_result_outlives_the_work_queued_on_it(gpu, library, field, release):
    with Neighbour(library) as other:
        first = gribzarr.decode(field, device="cuda")
        other.queue_zeroing(first.__cuda_array_interface__["data"][0], first.nbytes)
        del first
        if release:
            gribzarr.release()
        second = gribzarr.decode(field, device="cuda")
    assert_same_bits(second, gribzarr.decode(field))


def lookalike(array, **changes):
    interface = array.__cuda_array_interface__ | changes
    return types.SimpleNamespace(__cuda_array_interface__=interface, shape=interface["shape"], owner=array)


@pytest.mark.parametrize("says", ["its stream", "nothing", "it is ours"])
def test_out_is_written_after_the_work_queued_on_it(gpu, library, field, says):
    memory = gribzarr.decode(field, device="cuda")
    with Neighbour(library) as other:
        other.queue_zeroing(memory.__cuda_array_interface__["data"][0], memory.nbytes)
        changes = {"stream": other.stream.value} if says == "its stream" else {"version": 2}
        out = memory if says == "it is ours" else lookalike(memory, strides=(404, 4), **changes)
        assert gribzarr.decode(field, out) is out
    assert_same_bits(memory, gribzarr.decode(field))


def test_an_unfit_out_is_refused(gpu, field):
    memory = gribzarr.decode(field, device="cuda")
    address = memory.__cuda_array_interface__["data"][0]
    for changes in [
        {"typestr": "<i4"},
        {"typestr": ">f4"},
        {"strides": (4, 268)},
        {"shape": (101, 67)},
        {"shape": (9,)},
        {"data": (address, True)},
        {"data": (address + 1, False)},
    ]:
        with pytest.raises(gribzarr.UsageError):
            gribzarr.decode(field, lookalike(memory, **changes))
    with pytest.raises(gribzarr.UsageError, match="out is on cuda:0"):
        gribzarr.decode(field, memory, device="cpu")


@emulated
def test_cuda_means_the_current_device_which_stays_current(gpu, library, field):
    with Neighbour(library, ordinal=1):
        assert gribzarr.decode(field, device=" CUDA:0 ").device == "cuda:0"
        values = gribzarr.decode(field, device="cuda")
    assert values.device == "cuda:1"
    assert_same_bits(gribzarr.decode(field, values), gribzarr.decode(field))
    with pytest.raises(gribzarr.DeviceError, match="no cuda:2: CUDA finds 2 GPUs"):
        gribzarr.decode(field, device="cuda:2")


@emulated
@pytest.mark.parametrize("own_store", [True, False])
def test_zarrs_gpu_buffers_get_device_arrays(gpu, samples, monkeypatch, own_store):
    store, given = gribzarr.open_store(samples / "mixed"), []
    expected = zarr.open_array(store, path="t", mode="r")[0, :2]

    def asarray(array):
        given.append(type(array).__name__)
        return np.asarray(array)

    # NumPy plays CuPy.
    cupy = types.SimpleNamespace(asarray=asarray, asnumpy=np.asarray, empty=np.empty)
    monkeypatch.setattr(zarr.core.buffer.gpu, "cp", cupy)
    array = zarr.open_array(store if own_store else zarr.storage.WrapperStore(store), path="t", mode="r")
    with zarr.config.enable_gpu(), pytest.warns(UserWarning, match="__cuda_array_interface__"):
        assert_same_bits(array[0, :2], expected)
    assert given.count("DeviceArray") == gpu.simple + gpu.complex + gpu.ccsds + gpu.decoded == 6


def test_cupy(gpu, samples, field):
    cupy = pytest.importorskip("cupy") if gpu is None else pytest.skip("needs a GPU")
    expected = gribzarr.decode(field)
    for take in (cupy.asarray, cupy.from_dlpack):
        assert_same_bits(take(gribzarr.decode(field, device="cuda")).get(), expected)
    with cupy.cuda.Stream(non_blocking=True):
        assert_same_bits(gribzarr.decode(field, cupy.zeros(expected.shape, "f4")).get(), expected)
    array = zarr.open_array(gribzarr.open_store(samples / "mixed"), path="t", mode="r")
    with zarr.config.enable_gpu():
        values = array[:]
    assert_same_bits(values.get(), array[:])


def test_torch(gpu, field):
    torch = pytest.importorskip("torch") if gpu is None else pytest.skip("needs a GPU")
    expected = gribzarr.decode(field)
    assert_same_bits(torch.from_dlpack(gribzarr.decode(field, device=torch.device("cuda"))).cpu(), expected)
    assert_same_bits(gribzarr.decode(field, torch.zeros(expected.shape, device="cuda")).cpu(), expected)


def test_jax(gpu, field):
    jax = pytest.importorskip("jax") if gpu is None else pytest.skip("needs a GPU")
    assert_same_bits(jax.numpy.from_dlpack(gribzarr.decode(field, device="cuda")), gribzarr.decode(field))


def run_python(code, library=None, visible="0,1", **controls):
    """Runs code in a new process, with the emulator if there is a `library`, and gives its output."""
    if library:
        settings = "".join(f"controls.{name} = {value}\n" for name, value in controls.items())
        code = f"from gpu import emulator\ncontrols = emulator.load({str(library)!r})\n{settings}{code}"
    code = f"import sys\nsys.path.append({os.path.dirname(os.path.dirname(__file__))!r})\n{code}"
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": visible}
    done = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, encoding="utf-8", env=environment
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_asking_for_cuda_without_it_is_an_error(samples):
    code = f"""
import os, pytest, gribzarr
from gribzarr._engine import GribzarrEngine
path = {str(samples / "kernels" / "simple-tiny.grib")!r}
encoded = open(path, "rb").read()
refused = lambda: pytest.raises(gribzarr.DeviceError, match="no CUDA driver|finds no GPU")
with refused(): gribzarr.decode(encoded, device="cuda")
with refused(): gribzarr.open_store(path, device="cuda:0")
with refused(): GribzarrEngine().open_dataset(path, device="cuda")
gribzarr.release()
os.environ["GRIBZARR_DEVICE"] = "cuda"
with refused(): gribzarr.decode(encoded)
print(gribzarr.decode(encoded, device="cpu").shape)
"""
    assert run_python(code, visible="") == "(2, 3)\n"


def test_a_device_must_be_named_rightly(field, monkeypatch):
    for name in ("tpu", "cuda:", "cuda:-1", ""):
        with pytest.raises(gribzarr.UsageError, match='device must be "cpu", "cuda" or "cuda:N"'):
            gribzarr.decode(field, device=name)
    monkeypatch.setenv("GRIBZARR_DEVICE", "cdua")
    with pytest.raises(gribzarr.UsageError, match="GRIBZARR_DEVICE must be"):
        gribzarr.decode(field)


@emulated
@pytest.mark.parametrize(
    ("controls", "usable", "detail"),
    [
        ({}, [True, True], "Emulated GPU, 4096 MiB, compute capability 9.0"),
        ({"visible": ""}, [False], "finds no GPU"),
        ({"driver_version": 11080}, [False], "is for CUDA 11.8; update it"),
        ({"capability": 5}, [False, False], "has compute capability 5.0"),
    ],
)
def test_info_says_what_is_usable(library, controls, usable, detail):
    code = "from gribzarr import _core\nsys.exit(_core.main(['gribzarr', 'info', '--devices', '--json']))"
    cpu, *gpus = json.loads(run_python(code, library, **controls))["devices"]
    assert (cpu["device"], cpu["usable"]) == ("cpu", True)
    assert [found["usable"] for found in gpus] == usable
    assert detail in gpus[0]["detail"]


@emulated
def test_a_forked_child_is_told_to_spawn(library, samples):
    code = f"""
import os, gribzarr
encoded = open({str(samples / "kernels" / "simple-tiny.grib")!r}, "rb").read()
values = gribzarr.decode(encoded, device="cuda")
if os.fork() == 0:
    del values
    gribzarr.release()
    try:
        gribzarr.decode(encoded, device="cuda")
    except gribzarr.DeviceError as error:
        print(error, gribzarr.decode(encoded).shape)
else:
    sys.exit(os.wait()[1])
"""
    assert '"spawn" or "forkserver" method (2, 3)' in run_python(code, library)
