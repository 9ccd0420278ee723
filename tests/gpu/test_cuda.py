"""The CUDA path: kernels, batches and memory. `gpu/support.py` says what it runs on."""

import itertools
import os
import pickle
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import xarray as xr

import gribzarr
from gpu import ptx
from gpu.support import assert_same_bits, at_step, emulated, field, gpu, library, samples, settled

__all__ = ["field", "gpu", "library", "samples"]


def engine(source, **options):
    return xr.open_dataset(source, engine="gribzarr", **options)


def outcome(encoded, **options):
    try:
        return np.asarray(gribzarr.decode(encoded, **options)).tobytes()
    except gribzarr.GribzarrError as error:
        return type(error), str(error)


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
    assert not gpu or (len(paths), gpu.decoded) == (5, 6)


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
    assert not gpu or kind != "complex" or gpu.doubts > 0


def test_the_kernels_catch_a_ccsds_sample_that_is_too_large(gpu, samples):
    with pytest.raises(gribzarr.DamagedError, match="too large for its width"):
        gribzarr.decode((samples / "too-large.grib").read_bytes(), device="cuda")
    assert not gpu or gpu.doubts == 1


def lengthened(encoded, extra):
    """A GRIB2 message with more bytes at the end of its data."""
    start = 16
    while encoded[start + 4] != 7:
        start += int.from_bytes(encoded[start : start + 4])
    section = encoded[start + 4 : -4] + extra
    body = encoded[16:start] + (4 + len(section)).to_bytes(4) + section + b"7777"
    return encoded[:8] + (16 + len(body)).to_bytes(8) + body


@pytest.mark.parametrize("kind", ["simple", "complex", "ccsds"])
def test_data_after_the_last_value_has_the_outcome_that_it_has_on_the_cpu(gpu, samples, kind):
    encoded = lengthened((samples / "kernels" / f"{kind}-decimal.grib").read_bytes(), b"\xff" * 20_000)
    is_same = outcome(encoded, device="cuda") == outcome(encoded)
    assert is_same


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
    """The first message of each real file of modest size; with GRIBZARR_CUDA_ALL=1, every field of all."""
    takes_all = bool(os.environ.get("GRIBZARR_CUDA_ALL"))
    for line in (corpus / "catalog.tsv").read_text("utf-8").splitlines()[1:]:
        name, _, kind, *columns = line.split("\t")
        if kind != "grib" or not (takes_all or float(columns[10] or 0) <= 100_000):
            continue
        content = memoryview((corpus / name).read_bytes())
        for match in itertools.islice(re.finditer(b"GRIB", content), None if takes_all else 1):
            for number in itertools.count():
                encoded, doubts = content[match.start() :], gpu.doubts
                expected = outcome(encoded, field=number)
                is_same = outcome(encoded, field=number, device="cuda") == expected
                assert is_same, (name, match.start(), number)
                if isinstance(expected, tuple):
                    break
                assert gpu.doubts == doubts, name
    print({kind: getattr(gpu, kind) for kind in ("simple", "complex", "ccsds", "decoded", "doubts")})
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


@emulated
def test_remote_fields_use_the_kernels(gpu, samples):
    from servers import RangeServer

    crop = {"latitude": slice(0, 30)}
    with RangeServer(samples / "mixed") as server:
        urls = [f"{server.url.rstrip('/')}/{path.name}" for path in samples.glob("mixed/*")]
        values = engine(urls, device="cuda").t.isel(crop).data
    assert_same_bits(values, engine(samples / "mixed").t.isel(crop).data)
    assert (gpu.simple, gpu.complex, gpu.ccsds, gpu.decoded, gpu.absent) == (5, 5, 5, 5, 1)


def test_stored_seek_points_serve_ccsds(gpu, samples, tmp_path):
    gribzarr.index(samples / "large", tmp_path / "a.gribzarr", seek_points=True)
    assert any(tmp_path.glob("a.gribzarr/seek-*"))
    assert_same_bits(engine(tmp_path / "a.gribzarr", device="cuda").t.data, engine(samples / "large").t.data)
    assert not gpu or (gpu.ccsds, gpu.doubts) == (1, 0)


@emulated
def test_fields_share_launches_and_memory_is_bounded(gpu, samples, tmp_path, monkeypatch):
    # Fields of few points and a long section 7 fill the staging memory with little to emulate.
    encoded = lengthened((samples / "kernels" / "simple-32-bits.grib").read_bytes(), bytes(1 << 20))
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
