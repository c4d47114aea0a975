# What build.sh, test.sh and export.sh share. It must run in macOS's bash 3.2.
# shellcheck shell=bash

root=$(CDPATH='' cd -- "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
image=${CSPCA_IMAGE:-cspca:latest}
engine=${CONTAINER_ENGINE:-$(command -v podman >/dev/null && echo podman || echo docker)}
run_options=(--rm --pull never --platform linux/amd64 --network none --read-only --memory 4g)

fail() {
    echo "error: $*" >&2
    exit 1
}

# Print the comment at the top of the running script, which is an error unless the argument asked for help.
usage() {
    sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0"
    [[ $1 == -h || $1 == --help ]] || fail "$1 is not an option, or lacks its value."
    exit 0
}

need_engine() {
    command -v "$engine" >/dev/null || fail "$engine is not installed: install Docker or Podman."
}

is_podman() {
    [[ $("$engine" --version) == podman* ]]
}

need_image() {
    need_engine
    "$engine" image inspect "$image" >/dev/null || fail "$engine has no image $image: run build.sh first."
}

# Copy the files of the model folder $1, and nothing else that lies there, to $staged, where any user can read them.
stage_model() {
    [[ -f $1/model.json ]] || fail "$1 has no model.json: name a model folder, such as RUN/model from \`cspca train\`."
    mkdir -p "$root/build"
    staged=$(mktemp -d "$root/build/model-XXXXXX")
    local file
    for file in "$1"/{model.json,reference.json,MODEL_CARD.md,*.safetensors}; do
        if [[ -f $file ]]; then cp -- "$file" "$staged"; fi
    done
    chmod -R a+rX "$staged"
}

# Give every later run the model folder $1 in /opt/ml/model, as Grand Challenge does with a model tarball.
mount_model() {
    stage_model "$1"
    run_options+=(--volume "$staged:/opt/ml/model:ro,z")
}

# Run a container as Grand Challenge would: offline, and as the image's own user.
run() {
    "$engine" run "${run_options[@]}" "$@"
}

remove_staged() {
    if [[ -n $staged ]]; then rm -rf "$staged"; fi
}
staged=
trap remove_staged EXIT
