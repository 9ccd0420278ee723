"""Compiles the kernels with NVIDIA's NVRTC wheel. Run it to rewrite the PTX that the crate ships."""

import ctypes
import importlib.util
from pathlib import Path

KERNELS = Path(__file__).parents[2] / "src" / "cuda" / "kernels"
SHIPPED = KERNELS / "decode.ptx"
# Drivers compile PTX for any later GPU. Fused multiply-adds would round otherwise than the CPU.
OPTIONS = ["--gpu-architecture=compute_60", "--fmad=false", "--std=c++17"]


def wheel(name):
    """The folder of one of NVIDIA's wheels, or None."""
    spec = importlib.util.find_spec("nvidia") and importlib.util.find_spec(f"nvidia.{name}")
    return Path(spec.submodule_search_locations[0]) if spec else None


def strings(items):
    return (ctypes.c_char_p * len(items))(*(item.encode() for item in items))


def compile_kernels():
    folder = wheel("cuda_nvrtc") / "lib"
    # NVRTC looks this up by name, which finds it once it is loaded.
    ctypes.CDLL(next(folder.glob("libnvrtc-builtins.so.*")))
    nvrtc = ctypes.CDLL(folder / "libnvrtc.so.12")
    program, headers = ctypes.c_void_p(), sorted(KERNELS.glob("*.cuh"))

    def output(kind):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{kind}Size")(program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{kind}")(program, text)
        return text.value.decode()

    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program),
        (KERNELS / "decode.cu").read_bytes(),
        b"decode.cu",
        len(headers),
        strings([header.read_text() for header in headers]),
        strings([header.name for header in headers]),
    )
    status = nvrtc.nvrtcCompileProgram(program, len(OPTIONS), strings(OPTIONS))
    log, ptx = output("ProgramLog"), output("PTX")
    nvrtc.nvrtcDestroyProgram(ctypes.byref(program))
    if status != 0 or log.strip():
        raise RuntimeError(f"NVRTC returned {status}:\n{log}")
    return ptx


if __name__ == "__main__":
    SHIPPED.write_text(compile_kernels())
