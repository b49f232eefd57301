#!/bin/sh
# Build the wheel, install it with no extras outside the checkout, and use it there: on Python 3.15, if installed.
set -eux
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
uv build --quiet --out-dir "$work/dist"
uv venv --quiet --python "$(command -v python3.15 || command -v python)" "$work/venv"
uv pip install --quiet --python "$work/venv/bin/python" "$work"/dist/*.whl

cd "$work"
venv/bin/python -c 'import numpy; numpy.save("rows.npy", [[0.0], [1.0], [10.0], [11.0]])'
venv/bin/dkmeans fit rows.npy -k 2 -o result.zarr
venv/bin/dkmeans predict result.zarr rows.npy -o labels.npy --workers 1
venv/bin/python -c 'import numpy; assert numpy.load("labels.npy").tolist() == [0, 0, 1, 1]'
