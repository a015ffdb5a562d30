#!/usr/bin/env bash
# Prints four lines about the first usable CUDA toolkit: its nvcc, its version, the folder of its
# headers and that of its libraries. Without one, it prints why and exits with 1.
set -euo pipefail

oldest_major=12 # The first whose nvcc takes C++20.
why="nvcc is not in CUDA_HOME, on PATH or in /usr/local/cuda"

# folder_with FILE FOLDER...: the first of them that holds it.
folder_with() {
  local folder
  for folder in "${@:2}"; do
    if [[ -e $folder/$1 ]]; then
      readlink -f "$folder"
      return
    fi
  done
  return 1
}

# The folders that nvcc itself passes with -I or -L. Asking it sees through wrappers and links.
own_folders() {
  "$1" --dryrun -c -x cu /dev/null 2>&1 | grep -E '^#\$ (INCLUDES|LIBRARIES)=' |
    grep -oE -- "\"$2[^\"]+|[ =]$2[^\" ]+" | cut -c 4- || true
}

describe() {
  local nvcc=$1 version prefix own headers libraries
  version=$("$nvcc" --version 2>&1 | sed -nE 's/.*release ([0-9]+\.[0-9]+).*/\1/p') || true
  if [[ -z $version ]]; then
    why="$nvcc does not run"
    return 1
  elif ((${version%.*} < oldest_major)); then
    why="$nvcc is CUDA $version, and Troupe needs $oldest_major.0 or newer"
    return 1
  fi
  # Debian's nvcc names no folders, since they are the system's.
  prefix=$(dirname "$nvcc")/..
  why="the toolkit of $nvcc lacks cuda_runtime_api.h, cublasLt.h or libcudart_static.a"
  mapfile -t own < <(own_folders "$nvcc" -I)
  headers=$(folder_with cuda_runtime_api.h "${own[@]}" "$prefix/include") || return 1
  mapfile -t own < <(own_folders "$nvcc" -L)
  libraries=$(folder_with libcudart_static.a "${own[@]}" "$prefix"/lib{64,/*-linux-gnu,}) || return 1
  [[ -e $headers/cublasLt.h ]] || return 1
  printf '%s\n' "$nvcc" "$version" "$headers" "$libraries"
}

# A toolkit that the user names is never replaced by another.
if [[ -n ${CUDA_HOME-} && -x $CUDA_HOME/bin/nvcc ]]; then
  candidates=("$CUDA_HOME/bin/nvcc")
else
  candidates=("$(command -v nvcc || true)" /usr/local/cuda/bin/nvcc)
fi
for candidate in "${candidates[@]}"; do
  if [[ -x $candidate ]] && describe "$candidate"; then exit 0; fi
done
echo "$why"
exit 1
