#!/bin/sh
# Starts one of the archive's programs with its own libraries: ./start.sh troupe serve MODEL
here=$(cd "$(dirname "$0")" && pwd)
program=$here/bin/${1:?name one of the programs in bin/}
shift

# The driver and cuBLASLt are this machine's.
libraries=$here/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
for folder in ${CUDA_HOME:+"$CUDA_HOME/lib64" "$CUDA_HOME/lib"} /usr/local/cuda*/lib64; do
  if [ -d "$folder" ]; then libraries=$libraries:$folder; fi
done
export TROUPE_FIXTURES="$here/fixtures"

# This machine's C library suits its driver best, so the packed one is only for where that is too old.
if [ "${TROUPE_PACKED_GLIBC-}" != 1 ] &&
  LD_LIBRARY_PATH=$libraries "$here/bin/troupe" --version >/dev/null 2>&1; then
  LD_LIBRARY_PATH=$libraries exec "$program" "$@"
fi
exec "$here"/glibc/ld-linux* --library-path "$here/glibc:$libraries:/usr/lib64" "$program" "$@"
