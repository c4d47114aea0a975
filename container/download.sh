#!/usr/bin/env bash
# usage: container/download.sh [--cpu]
#
# Download the image's wheels to container/{cuda,cpu}/wheels. build.sh then needs no network.
# It needs Python 3 with pip, of any version and on any system.
set -euo pipefail
# shellcheck source=container/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

case "$*" in
    "") variant=cuda ;;
    --cpu) variant=cpu ;;
    *) usage "$1" ;;
esac

wheels=$root/container/$variant/wheels
platforms=(--platform manylinux2014_x86_64 --platform manylinux1_x86_64)
for glibc in {17..36}; do platforms+=(--platform "manylinux_2_${glibc}_x86_64"); done
download() {
    "${PYTHON:-python3}" -m pip download --quiet --no-deps --only-binary :all: --python-version 3.11 "${platforms[@]}" \
        --dest "$wheels" "$@"
}

download -r "$root/requirements.txt"
pins=$root/container/$variant/requirements.txt
if [[ $variant == cuda ]]; then
    download -r "$pins"
else # PyPI has no CPU build of torch, though your own index may
    download -r "$pins" 2>/dev/null || download -r "$pins" --index-url https://download.pytorch.org/whl/cpu
fi
echo "The wheels are in $wheels"
