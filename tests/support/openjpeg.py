"""The OpenJPEG library that comes with ecCodes, with the options that no Python binding offers."""

import ctypes as c
import functools
import tempfile
from contextlib import ExitStack
from pathlib import Path

import eccodes
import numpy as np

ORDERS = ["LRCP", "RLCP", "RPCL", "PCRL", "CPRL"]
BYPASS, RESET, TERMINATE, CAUSAL, PREDICTABLE, SEGMENTATION = 1, 2, 4, 8, 16, 32


def integers(names):
    return [(name, c.c_int) for name in names.split()]


class Progression(c.Structure):
    _fields_ = (
        *integers("resno0 compno0 layno1 resno1 compno1 layno0 precno0 precno1 prg1 prg"),
        ("progorder", c.c_char * 5),
        ("tile", c.c_int),
        ("unused", c.c_int * 24),
    )


class Parameters(c.Structure):
    _fields_ = (
        *integers("tile_size_on cp_tx0 cp_ty0 cp_tdx cp_tdy cp_disto_alloc cp_fixed_alloc cp_fixed_quality"),
        ("pointers", c.c_void_p * 2),
        *integers("csty prog_order"),
        ("POC", Progression * 32),
        *integers("numpocs tcp_numlayers"),
        ("tcp_rates", c.c_float * 100),
        ("tcp_distoratio", c.c_float * 100),
        *integers("numresolution cblockw_init cblockh_init mode irreversible roi_compno roi_shift res_spec"),
        ("prcw_init", c.c_int * 33),
        ("prch_init", c.c_int * 33),
        ("paths", c.c_char * (3 * 4096 + 4)),
        *integers("image_offset_x0 image_offset_y0 subsampling_dx subsampling_dy"),
        ("unused", c.c_int * 123),
        ("tp_on", c.c_char),
        ("tp_flag", c.c_char),
        ("rest", c.c_char * 256),
    )


class Component(c.Structure):
    _fields_ = (
        *integers("dx dy w h x0 y0 prec bpp sgnd resno_decoded factor"),
        ("data", c.POINTER(c.c_int32)),
    )


class Image(c.Structure):
    _fields_ = (*integers("x0 y0 x1 y1 numcomps color_space"), ("comps", c.POINTER(Component)))

    def samples(self):
        component = self.comps[0]
        return np.ctypeslib.as_array(component.data, (component.h, component.w))


@functools.cache
def library():
    # A library's handle also finds the symbols of those that it links to.
    return c.CDLL(eccodes.codes_get_library_path())


def call(name, *arguments):
    assert getattr(library(), name)(*arguments), f"{name} failed"


def create(stack, name, destroy, *arguments):
    function = getattr(library(), name)
    function.restype = c.c_void_p
    handle = c.c_void_p(function(*arguments))
    stack.callback(getattr(library(), destroy), handle)
    return handle


def open_stream(stack, path, reading):
    name = "opj_stream_create_default_file_stream"
    return create(stack, name, "opj_stream_destroy", bytes(path), int(reading))


def parameters(
    *,
    levels=3,
    block=(16, 16),
    style=0,
    order="LRCP",
    rates=(0,),
    irreversible=False,
    precincts=(),
    tile=None,
    tile_origin=(0, 0),
    tile_parts=None,
    markers=False,
    changes=(),
):
    """Sizes are across, then down; a rate of 0 is lossless; a change has its resolutions and order."""
    found = Parameters()
    library().opj_set_default_encoder_parameters(c.byref(found))
    assert (found.cblockw_init, found.subsampling_dy) == (64, 1), "the structure's layout has changed"
    found.numresolution, (found.cblockw_init, found.cblockh_init) = levels + 1, block
    found.mode, found.irreversible, found.prog_order = style, irreversible, ORDERS.index(order)
    found.cp_disto_alloc, found.tcp_numlayers, found.tcp_rates[: len(rates)] = 1, len(rates), rates
    found.csty, found.res_spec = bool(precincts) + 6 * markers, len(precincts)
    for index, size in enumerate(precincts):
        found.prcw_init[index], found.prch_init[index] = size
    if tile:
        found.tile_size_on, (found.cp_tdx, found.cp_tdy), (found.cp_tx0, found.cp_ty0) = 1, tile, tile_origin
    if tile_parts:
        found.tp_on, found.tp_flag = 1, tile_parts
    found.numpocs = len(changes)
    for change, (first, end, name) in zip(found.POC, changes, strict=False):
        change.resno0, change.resno1, change.layno1, change.compno1 = first, end, len(rates), 1
        change.prg1, change.tile = ORDERS.index(name), 1
    return found


def encode(samples, bits, *, signed=False, origin=(0, 0), spacing=(1, 1), jp2=False, **options):
    (rows, columns), (dx, dy), (x0, y0) = samples.shape, spacing, origin
    component = Component(dx, dy, columns, rows, x0, y0, bits, bits, signed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "image"
        with ExitStack() as stack:
            handle = create(stack, "opj_image_create", "opj_image_destroy", 1, c.byref(component), 2)
            image = Image.from_address(handle.value)
            image.x0, image.y0, image.x1, image.y1 = x0 * dx, y0 * dy, (x0 + columns) * dx, (y0 + rows) * dy
            image.samples()[:] = samples
            codec = create(stack, "opj_create_compress", "opj_destroy_codec", 2 * jp2)
            call("opj_setup_encoder", codec, c.byref(parameters(**options)), handle)
            stream = open_stream(stack, path, reading=False)
            call("opj_start_compress", codec, handle, stream)
            call("opj_encode", codec, stream)
            call("opj_end_compress", codec, stream)
        return path.read_bytes()


def decode(data):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        path, handle, defaults = Path(folder) / "image", c.c_void_p(), c.create_string_buffer(1 << 14)
        path.write_bytes(data)
        codec = create(stack, "opj_create_decompress", "opj_destroy_codec", 0 if data[0] == 0xFF else 2)
        library().opj_set_default_decoder_parameters(defaults)
        call("opj_setup_decoder", codec, defaults)
        stream = open_stream(stack, path, reading=True)
        call("opj_read_header", stream, codec, c.byref(handle))
        stack.callback(library().opj_image_destroy, handle)
        call("opj_decode", codec, stream, handle)
        return Image.from_address(handle.value).samples().copy()
