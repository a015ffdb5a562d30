#!/usr/bin/env bash
# Succeeds on a machine with an NVIDIA GPU.
if command -v nvidia-smi >/dev/null; then
  [[ $(nvidia-smi -L 2>/dev/null) == *"GPU "[0-9]* ]]
else
  compgen -G '/dev/nvidia[0-9]*' >/dev/null
fi
