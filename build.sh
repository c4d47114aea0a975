#!/usr/bin/env bash
# usage: build.sh [--cpu] [--model DIR] [--base IMAGE]
#
# Build the image cspca:latest, for CUDA 12.6. It also runs without a GPU.
#   --cpu          make the small image, which never uses a GPU
#   --model DIR    build in this model folder in place of the starter model
#   --base IMAGE   start from this image with Python 3.11 in place of python:3.11-slim
# After container/download.sh the build uses no network.
# CONTAINER_ENGINE chooses docker or podman, and CSPCA_IMAGE another name for the image.
set -euo pipefail
# shellcheck source=container/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/container/common.sh"

variant=cuda
model=$root/weights
options=(--platform linux/amd64)
while (($#)); do
    case $1:${2:+value} in
        --cpu:*) variant=cpu ;;
        --model:value) model=$2 && shift ;;
        --base:value) options+=(--build-arg "BASE=$2") && shift ;;
        *) usage "$1" ;;
    esac
    shift
done

need_engine
stage_model "$model"
options+=(--build-arg "VARIANT=$variant" --build-arg "MODEL=${staged#"$root"/}")
if [[ -d $root/container/$variant/wheels ]]; then options+=(--network none); fi
# Grand Challenge takes one image in Docker's format, so Docker must not attach attestations.
if is_podman; then options+=(--format docker); fi
DOCKER_BUILDKIT=1 BUILDX_NO_DEFAULT_ATTESTATIONS=1 "$engine" build "${options[@]}" --tag "$image" "$root"

run "$image" container model
echo "Built $image ($variant) with $engine. Check it with test.sh."
