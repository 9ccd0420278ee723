"""The CUDA path, from its kernels to its Python interfaces. `gpu/support.py` says what it runs on."""

import ctypes
import json
import os
import pickle
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import gribzarr
import numpy as np
import pytest
import xarray as xr
from gpu import ptx
from gpu.support import Neighbour, assert_same_bits, at_step, emulated, gpu, library, samples, settled

import zarr

__all__ = ["gpu", "library", "samples"]
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def engine(source, **options):
    return xr.open_dataset(source, engine="gribzarr", **options)


def outcome(encoded, **options):
    try:
        return np.asarray(gribzarr.decode(encoded, **options)).tobytes()
    except gribzarr.GribzarrError as error:
        return type(error), str(error)


@pytest.fixture
def field(samples):
    return (samples / "kernels" / "complex-bitmap.grib").read_bytes()


needs_compiler = pytest.mark.skipif(
    not (ptx.wheel("cuda_nvrtc") and ptx.wheel("cuda_nvcc") and ptx.KERNELS.is_dir()),
    reason="needs the source, and the nvidia-cuda-nvrtc-cu12 and nvidia-cuda-nvcc-cu12 wheels",
)


@needs_compiler
def test_shipped_ptx_is_current():
    is_current = ptx.compile_kernels() == ptx.SHIPPED.read_text()
    assert is_current, "run `python tests/gpu/ptx.py`"


@needs_compiler
@pytest.mark.parametrize("architecture", ["sm_60", "sm_90"])
def test_ptx_assembles_with_no_spills(architecture, tmp_path):
    strict = ["--warn-on-spills", "--warn-on-local-memory-usage", "--warning-as-error"]
    line = [ptx.wheel("cuda_nvcc") / "bin" / "ptxas", *strict, "-arch", architecture, ptx.SHIPPED]
    subprocess.run([*line, "-o", tmp_path / "kernels.cubin"], check=True)
    # Fusing would round otherwise than the CPU, and ptxas may fuse what has no explicit rounding.
    assert not any(name in ptx.SHIPPED.read_text() for name in ("fma.", "mul.f64", "add.f64"))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("kind", ["simple", "complex", "ccsds"])
def test_kernels_give_the_bits_of_the_cpu(gpu, samples, kind, dtype):
    paths = sorted(samples.glob(f"kernels/{kind}-*"))
    assert len(paths) > 10
    for path in paths:
        print(path.name)
        encoded = path.read_bytes()
        assert_same_bits(
            gribzarr.decode(encoded, dtype=dtype, device="cuda"), gribzarr.decode(encoded, dtype=dtype)
        )
    if gpu:
        assert (getattr(gpu, kind), gpu.decoded, gpu.doubts) == (len(paths), 0, 0)
        assert gpu.uploaded_bytes < 1.1 * sum(path.stat().st_size + 1000 for path in paths)


def test_sentinels_are_masked(gpu, samples):
    encoded = (samples / "kernels" / "simple-sentinels.grib").read_bytes()
    raw = np.asarray(gribzarr.decode(encoded, device="cuda", mask_sentinels=False))
    assert set(np.unique(raw)) == {-1, -3, 7}
    np.testing.assert_array_equal(gribzarr.decode(encoded, device="cuda"), np.where(raw < 0, np.nan, raw))


def test_other_packings_are_decoded_on_the_cpu(gpu, samples):
    paths = sorted(samples.glob("others/*"))
    for encoded in (path.read_bytes() for path in paths):
        expected = gribzarr.decode(encoded)
        assert_same_bits(gribzarr.decode(encoded, device="cuda"), expected)
        assert_same_bits(gribzarr.decode(encoded, np.empty_like(expected), device="cuda"), expected)
    assert not gpu or gpu.decoded == len(paths) == 5


@pytest.mark.parametrize("kind", ["simple", "complex", "ccsds"])
def test_damage_has_the_outcome_that_it_has_on_the_cpu(gpu, samples, kind):
    rng, errors = np.random.default_rng(1), 0
    for path in sorted(samples.glob(f"kernels/{kind}-*")):
        encoded = path.read_bytes()
        if encoded[7] != 2 or len(encoded) > 1e5:
            continue
        start = 16
        while encoded[start + 4] != 5:
            start += int.from_bytes(encoded[start : start + 4])
        # The packing's parameters, then its tables, then anywhere.
        for reach in [50, 400, len(encoded)] * 4:
            damaged = bytearray(encoded)
            at = rng.integers(start + 5, min(start + reach, len(encoded) - 4))
            damaged[at] ^= 1 << rng.integers(8)
            expected = outcome(damaged)
            is_same = outcome(damaged, device="cuda") == expected
            assert is_same, (path.name, at)
            errors += isinstance(expected, tuple)
    assert errors > 10
    assert not gpu or kind == "simple" or gpu.doubts > 0


def test_damage_in_a_batch_names_its_file_and_offset(gpu, samples, tmp_path):
    encoded = (samples / "kernels" / "complex-usual-2.grib").read_bytes()
    fields = [bytearray(at_step(encoded, step)) for step in range(5)]
    # The last byte of the last group's length.
    fields[3][encoded.index(b"\0\0\0\x31\x05") + 45] += 1
    (tmp_path / "a.grib").write_bytes(b"".join(fields))
    with pytest.raises(gribzarr.DamagedError, match="lengths do not add up") as caught:
        engine(tmp_path / "a.grib", device="cuda").t.load()
    assert (caught.value.file, caught.value.offset) == (str(tmp_path / "a.grib"), 3 * len(encoded))


@emulated
def test_real_files(gpu, corpus):
    """The first field of each real file; GRIBZARR_CUDA_POINTS lifts the limit on their size."""
    limit = int(os.environ.get("GRIBZARR_CUDA_POINTS", 100_000))
    for line in (corpus / "catalog.tsv").read_text().splitlines()[1:]:
        name, _, kind, *columns = line.split("\t")
        if kind == "grib" and float(columns[10] or 0) <= limit:
            encoded = (corpus / name).read_bytes()
            is_same = outcome(encoded, field=0, device="cuda") == outcome(encoded, field=0)
            assert is_same, name
    assert min(gpu.simple, gpu.complex, gpu.ccsds) > 3


SELECTIONS = {
    "all": {},
    "one field": {"time": 0, "step": 2, "isobaricInhPa": 1},
    "absent": {"time": 0, "step": 6, "isobaricInhPa": 0},
    "crop": {"latitude": slice(5, 60), "longitude": slice(None, None, -2)},
    "lists": {"step": [4, 1, 4], "latitude": [3, 3, 60, *range(40)], "longitude": slice(7, 90)},
    "point": {"latitude": 3, "longitude": 4},
    "points": {"latitude": xr.DataArray([1, 5, 9]), "longitude": xr.DataArray([7, 7, 100])},
    "nothing": {"step": slice(0, 0)},
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("selection", SELECTIONS.values(), ids=SELECTIONS)
def test_selections_equal_the_cpus(gpu, samples, selection, dtype, monkeypatch):
    expected = engine(samples / "mixed", dtype=dtype).t.isel(selection).values
    assert_same_bits(engine(samples / "mixed", dtype=dtype, device="cuda").t.isel(selection).values, expected)
    store = gribzarr.open_store(samples / "mixed", dtype=dtype, device="cuda")
    assert_same_bits(xr.open_zarr(store, chunks=None).t.isel(selection).values, expected)
    monkeypatch.setenv("GRIBZARR_DEVICE", "cuda")
    values = engine(samples / "mixed", dtype=dtype).t.isel(selection).data
    assert isinstance(values, np.ndarray)
    assert_same_bits(values, expected)
    assert not gpu or gpu.doubts == 0


@emulated
def test_every_way_of_opening_uses_the_kernels(gpu, samples, open_dataset):
    expected = open_dataset(samples / "mixed").t.values
    assert gpu.batches == 0
    for chunks in (None, {}):
        gpu.reset_counts()
        dataset = pickle.loads(pickle.dumps(open_dataset(samples / "mixed", chunks=chunks, device="cuda")))
        assert_same_bits(dataset.t.values, expected)
        assert (gpu.simple, gpu.complex, gpu.ccsds) == (5, 5, 5)


def test_results_of_the_engine_stay_on_the_device_and_still_compute(gpu, samples):
    dataset, expected = engine(samples / "mixed", device="cuda").load(), engine(samples / "mixed").load()
    assert dataset.t.data.device == dataset.t.isel(time=0, step=slice(2, 4)).data.device == "cuda:0"
    assert isinstance(dataset.latitude.data, np.ndarray)
    assert "DeviceArray" in repr(dataset.t)
    for work in (
        lambda t: t.mean("step") - t,
        lambda t: t.where(t > 280).fillna(0).astype("f8"),
        lambda t: t.isel(time=0, step=[1, 3]).transpose(),
        lambda t: t.isel(time=0, step=1, isobaricInhPa=0, latitude=2, longitude=3),
        lambda t: xr.concat([t, t.copy()], "time").squeeze(),
        lambda t: t.expand_dims("member").stack(point=["latitude", "longitude"]),
        lambda t: t.chunk(step=2).max("step").compute(),
        lambda t: pickle.loads(pickle.dumps(t)),
    ):
        xr.testing.assert_identical(work(dataset.t), work(expected.t))


def test_indexing_a_device_array_equals_numpys(gpu, samples):
    values = engine(samples / "mixed", device="cuda").t.data
    expected = np.asarray(values)
    for key in [
        0,
        (0, -2),
        (0, slice(2, 5)),
        (slice(None), slice(3, 4), 1, slice(9, 30)),
        (0, slice(0, 0)),
        ...,
    ]:
        assert values[key].device == "cuda:0"
        assert_same_bits(values[key], expected[key])
    for key in [(0, slice(None), 1), (0, slice(None, None, 2)), (..., 3), (0, [1, 2]), None]:
        assert_same_bits(values[key], expected[key])
    with pytest.raises(IndexError):
        values[1]
    with pytest.raises(ValueError, match="read-only"):
        values += 1


def test_stored_seek_points_serve_ccsds(gpu, samples, tmp_path):
    gribzarr.index(samples / "large", tmp_path / "a.gribzarr", seek_points=True)
    assert any((tmp_path / "a.gribzarr" / "seek").iterdir())
    assert_same_bits(engine(tmp_path / "a.gribzarr", device="cuda").t.data, engine(samples / "large").t.data)
    assert not gpu or (gpu.ccsds, gpu.doubts) == (1, 0)


@emulated
def test_fields_share_launches_and_memory_is_bounded(gpu, samples, tmp_path, monkeypatch):
    # Fields of few points and a long section 7 fill the staging memory with little to emulate.
    encoded = (samples / "kernels" / "simple-32-bits.grib").read_bytes()
    start, spare = len(encoded) - 4 - 5 - 4 * 67 * 101, 1 << 20
    section = encoded[start + 4 : -4] + bytes(spare)
    body = encoded[16:start] + (4 + len(section)).to_bytes(4) + section + b"7777"
    encoded = encoded[:8] + (16 + len(body)).to_bytes(8) + body
    (tmp_path / "a.grib").write_bytes(b"".join(at_step(encoded, step) for step in range(100)))
    before = settled(gpu)
    gpu.reset_counts()
    monkeypatch.setenv("GRIBZARR_DEVICE", "cuda")
    values = engine(tmp_path / "a.grib").t.values
    assert (values == gribzarr.decode(encoded, device="cpu")).all()
    assert (gpu.simple, gpu.most_busy_streams) == (100, 8)
    assert gpu.batches < 25
    assert gpu.peak_device_bytes - before[0] < 80 << 20 < gpu.uploaded_bytes
    assert settled(gpu) == before


@emulated
def test_repeated_reads_allocate_nothing_and_release_keeps_results(gpu, field):
    kept = gribzarr.decode(field, device="cuda")
    gribzarr.decode(field, device="cuda")
    gpu.reset_counts()
    for _ in range(3):
        gribzarr.decode(field, device="cuda")
    assert gpu.allocations == 0
    held = settled(gpu)
    assert_same_bits(kept, gribzarr.decode(field))
    size = kept.nbytes
    del kept
    assert settled(gpu) == (held[0] - size, 0)


def test_threads_share_a_device(gpu, samples):
    messages = [path.read_bytes() for path in sorted(samples.glob("mixed/*"))] * 3

    def work(encoded):
        values = gribzarr.decode(encoded, device="cuda")
        if len(encoded) % 7 == 0:
            gribzarr.release()
        return values

    with ThreadPoolExecutor(12) as pool:
        for encoded, values in zip(messages, pool.map(work, messages), strict=True):
            assert_same_bits(values, gribzarr.decode(encoded))


@emulated
@pytest.mark.parametrize("room", [1000, 1 << 20])
def test_running_out_of_memory_is_an_error_that_passes(gpu, field, room):
    capacity, gpu.capacity = gpu.capacity, settled(gpu)[0] + room
    with pytest.raises(gribzarr.DeviceError, match=r"cuda:0 is out of memory.*read less"):
        gribzarr.decode(field, device="cuda")
    gpu.capacity = capacity
    assert_same_bits(gribzarr.decode(field, device="cuda"), gribzarr.decode(field))


@emulated
def test_any_failure_of_the_driver_is_raised_and_leaks_nothing(gpu, samples):
    variable = engine(samples / "mixed", device="cuda", cache=False).t.isel(step=[0, 1, 6])
    expected, before = engine(samples / "mixed").t.isel(step=[0, 1, 6]).values, settled(gpu)
    causes = []
    for calls in range(1, 200):
        gpu.calls_to_failure = calls
        try:
            assert_same_bits(variable.values, expected)
        except gribzarr.DeviceError as error:
            causes.append(str(error))
        if gpu.calls_to_failure > 0:
            break
        gribzarr.release()
    assert 15 < len(causes) < calls < 199
    assert all("CUDA_ERROR_UNKNOWN" in cause for cause in causes)
    assert settled(gpu) == before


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


def run_python(code, library=None, **controls):
    """Runs code in a new process, with the emulator if there is a `library`, and gives its output."""
    if library:
        settings = "".join(f"controls.{name} = {value}\n" for name, value in controls.items())
        code = f"from gpu import emulator\ncontrols = emulator.load({str(library)!r})\n{settings}{code}"
    code = f"import sys\nsys.path.append({os.path.dirname(__file__)!r})\n{code}"
    # Any real GPU is hidden.
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_asking_for_cuda_without_it_is_an_error(samples):
    code = f"""
import os, pytest, gribzarr, xarray as xr
path = {str(samples / "kernels" / "simple-tiny.grib")!r}
encoded = open(path, "rb").read()
refused = lambda: pytest.raises(gribzarr.DeviceError, match="no CUDA driver|finds no GPU")
with refused(): gribzarr.decode(encoded, device="cuda")
with refused(): gribzarr.open_store(path, device="cuda:0")
with refused(): xr.open_dataset(path, engine="gribzarr", device="cuda")
gribzarr.release()
os.environ["GRIBZARR_DEVICE"] = "cuda"
with refused(): gribzarr.decode(encoded)
print(gribzarr.decode(encoded, device="cpu").shape)
"""
    assert run_python(code) == "(2, 3)\n"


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
        ({"devices": 0}, [False], "finds no GPU"),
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
