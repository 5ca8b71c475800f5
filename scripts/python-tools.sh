#!/usr/bin/env bash
# python-tools.sh PREFIX DIR: makes DIR a virtual environment with the tools of the Python tests,
# on top of the conda environment PREFIX, which has torch and pybind11.
set -euo pipefail
prefix=$1 dir=$2

echo "x: installing the tools of the Python tests in $dir"
"$prefix/bin/python" -m venv --system-site-packages --without-pip "$dir"
"$dir/bin/python" -m pip install --quiet --no-compile --disable-pip-version-check \
  --requirement "$(dirname "$0")/../python/tests/requirements.txt"
