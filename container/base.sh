#!/usr/bin/env bash
# usage: container/base.sh
#
# Make the base image localhost/cspca-base:bookworm from Debian's packages, for `build.sh --base` where no image
# registry can be reached. It needs root and debootstrap. DEBIAN_MIRROR names another mirror.
set -euo pipefail
# shellcheck source=container/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"
(($# == 0)) || usage "$1"

need_engine
base=localhost/cspca-base:bookworm
if ! "$engine" image inspect "$base" >/dev/null 2>&1; then
    command -v debootstrap >/dev/null || fail "debootstrap is not installed: run apt-get install debootstrap."
    tree=$(mktemp -d)
    trap 'rm -rf --one-file-system "$tree"' EXIT
    chmod 755 "$tree"
    debootstrap --arch=amd64 --variant=minbase --include=python3,python3-venv bookworm "$tree" ${DEBIAN_MIRROR:+"$DEBIAN_MIRROR"}
    tar -C "$tree" --exclude='*.deb' -c . |
        "$engine" import --change 'ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin' - "$base"
fi
echo "The base image is $base"
