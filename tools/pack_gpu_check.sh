#!/usr/bin/env bash
# pack_gpu_check.sh gpu|emulated BUILD_FOLDER ARCHIVE
# Packs built programs with all that they need on another machine, except its driver and cuBLASLt.
set -euo pipefail
kind=$1
built=$(readlink -f "$2")/tests/cuda
archive=$(readlink -f "$3")
cd "$(dirname "$0")/.."

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
out=$stage/troupe-gpu-check
mkdir -p "$out"/{bin,lib,glibc,fixtures}

if [[ $kind == gpu ]]; then
  programs=(check/troupe-gpu check/cuda-tests-gpu check/gpu-check-gpu)
  built_with="CUDA $(tools/find_cuda.sh | sed -n 2p)"
else
  programs=(troupe-emulated cuda-tests check/gpu-check-emulated)
  built_with="the emulation"
fi
for program in "${programs[@]}"; do
  strip -o "$out/bin/$(basename "$program" "-$kind")" "$built/$program"
done

needed=$(ldd "$out"/bin/*)
if grep "not found" <<<"$needed" >&2; then exit 1; fi
while read -r library; do
  case ${library##*/} in
    libc.so.*)
      # With the parts that the driver and cuBLASLt may ask for: two versions of glibc do not mix.
      cp "${library%/*}"/lib{c.so.6,dl.so.2,m.so.6,pthread.so.0,rt.so.1,util.so.1} "$out/glibc"
      ;;
    ld-linux* | libdl.so.* | libm.so.* | libmvec.so.* | libpthread.so.* | libresolv.so.* | librt.so.*)
      cp "$library" "$out/glibc"
      ;;
    *) cp "$library" "$out/lib" ;;
  esac
done < <(sed -nE 's|^\t(.* => )?(/.*) \(0x.*|\2|p' <<<"$needed" | sort -u)

cp LICENSE tests/cuda/check/{check,start}.sh "$out"
(cd tests && find cuda gpu sampling \( -name '*.json' -o -name '*.txt' \) \
  -exec cp --parents -t "$out/fixtures" {} +)
echo "$kind" >"$out/kind.txt"
echo "Build: $("$out/bin/troupe" --version)," \
  "commit $(git describe --always --dirty 2>/dev/null || echo unknown), with $built_with" \
  >"$out/about.txt"
tar -czf "$archive" --owner=0 --group=0 -C "$stage" troupe-gpu-check
