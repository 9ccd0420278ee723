// Every kernel. `decode.ptx` is compiled from this by `python tests/gpu/ptx.py`.

#include "ccsds.cuh"
#include "complex.cuh"
#include "place.cuh"
