"""Where Grand Challenge puts a job's files, and where it looks for the results."""

from pathlib import Path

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
    files = [path for path in mounted.rglob("[!.]*") if path.is_file()]
    if not files:
        return STARTER_MODEL
    models = [path.parent for path in files if path.name == MANIFEST_NAME]
    return models[0] if len(models) == 1 else mounted
