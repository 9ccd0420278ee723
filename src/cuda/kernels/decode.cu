// Every kernel. `decode.ptx` is compiled from this by `python tests/cuda/ptx.py`.

#include "ccsds.cuh"
#include "complex.cuh"
#include "place.cuh"
