#!/usr/bin/env bash
# usage: test.sh [--gpu] [--model DIR]
#
# Run the image on a simulated exam as Grand Challenge would, with no network and a read-only input. Then check the
# result against the PI-CAI rules and against the model's reference result.
#   --gpu         use the host's NVIDIA GPU, and fail if the image does not
#   --model DIR   mount this model folder in /opt/ml/model, like a model tarball
set -euo pipefail
# shellcheck source=container/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/container/common.sh"

gpu='' model=''
while (($#)); do
    case $1:${2:+value} in
        --gpu:*) gpu=yes ;;
        --model:value) model=$2 && shift ;;
        *) usage "$1" ;;
    esac
    shift
done

need_image
if [[ $model ]]; then mount_model "$model"; fi
if [[ $gpu ]]; then
    if is_podman; then run_options+=(--device nvidia.com/gpu=all); else run_options+=(--gpus all); fi
fi

# Volumes, unlike the host's folders, belong to the image's user whichever engine runs it.
input=cspca-test-$$-input output=cspca-test-$$-output logs=$(mktemp -d)
trap '"$engine" volume rm --force "$input" "$output" >/dev/null; rm -rf "$logs"; remove_staged' EXIT

run --volume "$input:/output" "$image" container phantom -o /output >/dev/null
status=0
run --volume "$input:/input:ro" --volume "$output:/output" "$image" >"$logs/stdout" 2>"$logs/stderr" || status=$?
cat "$logs/stdout"
cat "$logs/stderr" >&2
((status == 0)) || fail "the image exited with status $status."
if [[ $gpu ]] && ! grep -q '^Device: cuda' "$logs/stdout"; then
    fail "the image did not use the GPU: build it without --cpu, and check that the driver supports CUDA 12.6."
fi
run --volume "$output:/output:ro" "$image" container check /output
echo "Passed: $image"
