#!/usr/bin/env bash
# The Dockerfile's step that installs the pins of the variant $1, from the wheels in $2 if that folder exists.
set -euo pipefail
cd "$(dirname "$0")"

add() { pip install --quiet --disable-pip-version-check --no-cache-dir --no-deps --only-binary :all: "$@"; }

if [[ -d $2 ]]; then
    add --no-index --find-links "$2" -r requirements.txt -r torch.txt
else
    add -r requirements.txt
    if [[ $1 == cpu ]]; then export PIP_INDEX_URL=https://download.pytorch.org/whl/cpu; fi
    add -r torch.txt
fi
pip check # fails if the pins miss a dependency

# Only compiling extensions and kernels needs these.
cd "$(python -c 'import sysconfig; print(sysconfig.get_path("purelib"))')"
rm -rf torch/include torch/test nvidia/*/include triton triton-*
