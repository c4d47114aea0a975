"""The weights that the starter's fine-tuning begins from: the mean of those of two earlier versions.

Those of 0.1.0 rank findings better. Those of 0.2.0 were fine-tuned from them, and know the zones and real high-b
contrast. Their mean keeps most of both, and each of its networks holds out the same patients as theirs.
"""

import io
import subprocess
import zipfile
from pathlib import Path

from msgspec.structs import replace
from safetensors.torch import save_file
from torch import Tensor

from cspca.model.manifest import MANIFEST_NAME, read_manifest
from cspca.model.weights import read_weights
from cspca.system.storage import checksum, write_json

COMMITS = {"0.1.0": "ca82c62", "0.2.0": "8f8ea86"}
"""At each of these, `make weights` makes its weights/."""


def write_start(work: Path) -> Path:
    """Write the mean as a model folder in `work`. Call it at the top of a git checkout."""
    first, second = (_released_weights(commit, work / version) for version, commit in COMMITS.items())
    earlier, later = read_manifest(first), read_manifest(second)
    folder = work / "start"
    folder.mkdir(exist_ok=True)
    members = []
    for member in later.members:
        ours, theirs = read_weights(first, earlier.member(member.fold)), read_weights(second, member)
        save_file({name: mean_weight(ours[name], theirs[name]) for name in theirs}, folder / member.file)
        members.append(replace(member, sha256=checksum(folder / member.file)))
    write_json(folder / MANIFEST_NAME, replace(later, name="mean of two starters", members=tuple(members)))
    return folder


def mean_weight(earlier: Tensor, later: Tensor) -> Tensor:
    """The mean of two versions of a tensor. An output that only the later one has is kept as it is."""
    mean = later.clone()
    mean[: len(earlier)] = (earlier.float() + later[: len(earlier)].float()) / 2
    return mean


def _released_weights(commit: str, folder: Path) -> Path:
    command = ["git", "archive", "--format=zip", f"{commit}:weights"]
    archive = subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout
    zipfile.ZipFile(io.BytesIO(archive)).extractall(folder)
    return folder
