"""Writing a model folder."""

import shutil
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

from cspca.challenge.reference import write_reference
from cspca.errors import CspcaError
from cspca.model.manifest import MANIFEST_NAME, Manifest
from cspca.system.storage import write_json


def write_model(folder: Path, manifest: Manifest, weights: Mapping[int, Path]) -> None:
    """Write a manifest, the weight file of each of its folds, and its result on the phantom.

    The model is made aside. Its files are then moved in with the manifest last, as the sign that all are there.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".partial-", dir=folder) as name:
        partial = Path(name)
        for member in manifest.members:
            shutil.copyfile(weights[member.fold], partial / member.file)
        write_json(partial / MANIFEST_NAME, manifest)
        write_reference(partial)
        for file in sorted(partial.iterdir(), key=lambda file: file.name == MANIFEST_NAME):
            file.replace(folder / file.name)


def require_unused(folder: Path) -> None:
    if folder.is_file() or any(folder.glob("[!.]*")):
        raise CspcaError(f"{folder} is in use: choose a new or empty folder for the model.")
