"""Reading a member's weights, checked against the manifest. Nothing is unpickled."""

import hashlib
from pathlib import Path

import safetensors.torch
from torch import Tensor

from cspca.errors import ModelError
from cspca.model.manifest import Member
from cspca.system.storage import LFS_POINTER


def read_weights(folder: Path, member: Member) -> dict[str, Tensor]:
    path = folder / member.file
    if not path.is_file():
        raise ModelError(f"{path} is missing: copy the whole model folder.")
    content = path.read_bytes()
    if content.startswith(LFS_POINTER):
        raise ModelError(f"{path} is a Git LFS pointer, not weights: run `git lfs pull`.")
    if hashlib.sha256(content).hexdigest() != member.sha256:
        raise ModelError(f"{path} does not match its checksum in model.json: copy the model folder again.")
    return safetensors.torch.load(content)
