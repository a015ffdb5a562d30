#!/usr/bin/env bash
# Makes .venv, with the Python packages of the tests and the lint, and Prometheus's programs.
set -euo pipefail
exec >&2
cd "$(dirname "$0")/.."

if ! cmp -s tests/requirements.txt .venv/installed.txt || ! .venv/bin/python -c '' 2>/dev/null; then
  echo "Installing the Python packages of tests/requirements.txt into .venv"
  python3 -m venv --clear .venv
  .venv/bin/pip install --quiet --disable-pip-version-check -r tests/requirements.txt
  cp tests/requirements.txt .venv/installed.txt
fi

# Unpacked, because installing Debian's package would leave a Prometheus service running.
unpack_prometheus() (
  folder=$(mktemp -d)
  trap 'rm -rf "$folder"' EXIT
  chmod 777 "$folder" # apt downloads as a user of its own.
  cd "$folder" && apt-get download -qq prometheus || return
  apt-get download -qq promtool 2>/dev/null || true # A package of its own after Debian 12.
  for package in ./*.deb; do dpkg-deb -x "$package" files || return; done
  cp files/usr/bin/{prometheus,promtool} "$1"
)

if ! PATH=.venv/bin:$PATH command -v promtool >/dev/null; then
  echo "Unpacking Debian's prometheus into .venv"
  unpack_prometheus "$PWD/.venv/bin" || echo "That failed. Install prometheus and promtool yourself."
fi
