#!/usr/bin/env bash
# Builds and packs the check for a machine with a GPU, and runs it if this is one.
set -euo pipefail
cd "$(dirname "$0")/.."

if ! toolkit=$(tools/find_cuda.sh); then
  echo "The check needs the CUDA toolkit to build, but $toolkit." >&2
  exit 1
fi
version=$(sed -n 2p <<<"$toolkit")
archive=$PWD/build/troupe-gpu-check.tar.gz
tools/build.sh cuda-programs
tools/pack_gpu_check.sh gpu build "$archive"
echo "Packed $archive ($(($(stat -c %s "$archive") / 1000000)) MB)."

if tools/has_gpu.sh; then
  rm -rf build/troupe-gpu-check
  tar -xzf "$archive" -C build
  exec build/troupe-gpu-check/check.sh
fi
cat <<END
This machine has no NVIDIA GPU. Copy the archive to one that has, with a driver and cuBLASLt for
CUDA ${version%.*} (for an older driver, point CUDA_HOME at an older toolkit and pack again). There, run:

  tar -xzf ${archive##*/} && troupe-gpu-check/check.sh
END
