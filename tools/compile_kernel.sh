#!/usr/bin/env bash
# compile_kernel.sh REPORT COMMAND...
# Runs nvcc, keeps what it says in REPORT, and shows all of that but ptxas's statistics.
"${@:2}" >"$1" 2>&1
status=$?
grep -vE '^ptxas info|bytes stack frame' "$1" >&2
exit $status
