#!/bin/bash
# Checks the CUDA path on a real GPU.
#
#   tests/gpu/check.sh prepare WHEEL FOLDER   here, with the test dependencies: fills FOLDER
#   FOLDER/check.sh                           there, with the same Python version: no network is needed
#
# The second runs the tests, then some under each tool of compute-sanitizer, then the benchmark. CuPy,
# PyTorch and JAX are tested too if that Python has them. The steps' time limits add up to 9 minutes.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
python=${PYTHON:-python3}

if [ "${1:-}" = prepare ]; then
    [ $# = 3 ] || { echo "usage: $0 prepare WHEEL FOLDER" >&2; exit 2; }
    root=$here/../.. folder=$3
    mkdir "$folder"
    mkdir -p "$folder"/{tests/gpu,benches}
    "$python" -m pip download --quiet --only-binary :all: --dest "$folder/wheels" "$2" dask pytest
    cp "$here/check.sh" "$folder"
    cp "$here"/*.py "$folder/tests/gpu"
    cp "$root"/tests/conftest.py "$folder/tests"
    cp "$root/benches/gpu_decode.py" "$folder/benches"
    PYTHONPATH=$root/tests:$root/tests/support "$python" -m gpu.samples "$folder"
    du -sh "$folder"
    exit
fi

cd "$here"
site=$(mktemp -d)
trap 'rm -rf "$site"' EXIT
export PYTHONPATH=$site GRIBZARR_GPU_SAMPLES=$here/samples
failed=()

step() {
    local name=$1 seconds=$2
    shift 2
    echo "== $name"
    timeout "$seconds" "$@" || failed+=("$name")
}

step install 45 "$python" -m pip install --quiet --no-index --no-deps --no-compile --target "$site" wheels/*.whl
step devices 15 "$python" -m gribzarr info --devices
tests=("$python" -m pytest -q -ra -p no:cacheprovider tests)
step tests 120 "${tests[@]}"
# Not faults: a refusal that the code asks for, such as "no context is current", and a download that
# includes the padding between results.
sanitize=(compute-sanitizer --error-exitcode 1 --report-api-errors no --tool)
sound="(bits_of_the_cpu or selections) and float32"
step memcheck 90 "${sanitize[@]}" memcheck "${tests[@]}" -k "($sound) or damage"
step initcheck 50 "${sanitize[@]}" initcheck --check-api-memory-access no "${tests[@]}" -k "$sound"
# Only the kernels of complex packing have barriers and shared memory.
for tool in racecheck synccheck; do
    step "$tool" 50 "${sanitize[@]}" "$tool" "${tests[@]}" -k "bits_of_the_cpu and complex and float32"
done
step benchmark 120 "$python" benches/gpu_decode.py fields

[ ${#failed[@]} = 0 ] || { echo "Failed: ${failed[*]}" >&2; exit 1; }
echo "All passed"
