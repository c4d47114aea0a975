#!/usr/bin/env bash
# usage: export.sh [--model DIR] [--output FILE]
#
# Write the image to cspca.tar.gz in the current folder, and apply Grand Challenge's upload checks to it.
#   --model DIR     write this model folder to cspca-model.tar.gz instead, once the image has shown that it can load it
#   --output FILE   another name, which must end in .tar.gz
set -euo pipefail
# shellcheck source=container/common.sh
source "$(dirname "${BASH_SOURCE[0]}")/container/common.sh"

model='' archive=''
while (($#)); do
    case $1:${2:+value} in
        --model:value) model=$2 && shift ;;
        --output:value | -o:value) archive=$2 && shift ;;
        *) usage "$1" ;;
    esac
    shift
done
archive=${archive:-cspca${model:+-model}.tar.gz}
[[ $archive == *.tar.gz ]] || fail "$archive must end in .tar.gz."

need_image
if [[ $model ]]; then mount_model "$model"; fi
run "$image" container model

# The archive gets its name only when it is whole and has passed.
partial=$archive.partial
mkdir -p -- "$(dirname -- "$archive")"
trap 'rm -f -- "$partial"; remove_staged' EXIT
if [[ $model ]]; then
    manifest=$(run "$image" container manifest) # one of format 1 loses its hashes of patient IDs
    printf '%s\n' "$manifest" >"$staged/model.json"
    (cd "$staged" && COPYFILE_DISABLE=1 tar -czf - -- *) >"$partial" # with no wrapper folder, and no macOS ._ files
else
    "$engine" save "$image" | "$(command -v pigz || echo gzip)" >"$partial"
    size=$(($(wc -c <"$partial")))
    run --interactive "$image" container check-archive --size "$size" -- "${archive##*/}" <"$partial"
fi
mv -- "$partial" "$archive"
echo "Wrote $archive"
