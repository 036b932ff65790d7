#!/bin/sh
# The image's entry point: any `milliner` command, `dask ...`, `first-start` or `compile-kernels`.
set -eu
here=$(dirname "$0")

# Kernels are compiled for a family of processors, so that they serve on other machines too.
if [ "$(uname -m)" != x86_64 ]; then
    export NUMBA_CPU_NAME=generic NUMBA_CPU_FEATURES=
elif grep -qw avx2 /proc/cpuinfo; then
    export NUMBA_CPU_NAME=x86-64-v3 NUMBA_CPU_FEATURES=+sse2,+avx,+avx2,+bmi,+bmi2,+fma
fi
export NUMBA_CACHE_DIR="$here/kernels"
if [ "${1:-}" = compile-kernels ]; then
    shift
    exec python "$here/compile_kernels.py" "$@"
fi

case "${1:-}" in
first-start)
    job=$2 keys=$3
    python "$here/first_keys.py" "$keys" || true
    echo "To read the API key: docker compose run --rm --entrypoint cat trainer $keys/app/key"
    # Whatever happens here, the servers start and serve what the store already holds.
    milliner run "$job" || echo "The job did not finish cleanly; serving the stored models." >&2
    ;;
milliner | dask) exec "$@" ;;
*) exec milliner "$@" ;;
esac
