"""Where Grand Challenge puts a job's files, and where it looks for the results."""

import os
from pathlib import Path

from cspca.errors import ModelError
from cspca.model.manifest import MANIFEST_NAME, STARTER_MODEL

INPUT = Path("/input")
OUTPUT = Path("/output")
MOUNTED_MODEL = Path("/opt/ml/model")

DETECTION_MAP = Path("images/cspca-detection-map/cspca_detection_map.mha")
LIKELIHOOD = Path("cspca-case-level-likelihood.json")


def model_in_use(mounted: Path = MOUNTED_MODEL) -> Path:
    """The mounted model if there is any file of one, and else the built-in model.

    The platform makes the folder even when there is no model tarball. A tarball that wraps the model in a folder is
    accepted. Other files are an error when the folder is loaded, never a quiet return to the built-in model.
    """
    walk = os.walk(mounted, onerror=_refuse_unreadable)
    files = [Path(folder, name) for folder, _, names in walk for name in names if not name.startswith(".")]
    if not files:
        return STARTER_MODEL
    models = [path.parent for path in files if path.name == MANIFEST_NAME]
    return models[0] if len(models) == 1 else mounted


def _refuse_unreadable(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError):
        raise ModelError(
            f"{error.filename} cannot be listed ({error.strerror}): mount a folder that all users may read."
        )
