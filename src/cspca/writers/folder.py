"""The layout of an output folder, as far as `cspca evaluate` reads it."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from cspca.model.manifest import MANIFEST_NAME, Manifest
from cspca.system.storage import write_json
from cspca.writers.maps import DETECTION_MAP_NAME, GLAND_MASK_NAME, write_detection_map, write_gland_mask
from cspca.writers.result import RESULT_NAME, Result
from cspca.writers.summary import SUMMARY_NAME, Entry, Status, write_summary

if TYPE_CHECKING:
    from cspca.prediction import Prediction


def write_case(folder: Path, prediction: Prediction, result: Result) -> None:
    """Write the map and the gland mask, and last `result.json`, whose presence says that the rest is there."""
    (folder / RESULT_NAME).unlink(missing_ok=True)
    write_detection_map(prediction, folder / DETECTION_MAP_NAME)
    write_gland_mask(prediction, folder / GLAND_MASK_NAME)
    write_json(folder / RESULT_NAME, replace(result, files=(DETECTION_MAP_NAME, GLAND_MASK_NAME, *result.files)))


def write_predictions(out: Path, predictions: Iterable[tuple[str, Prediction]], manifest: Manifest) -> None:
    """Write named predictions, one at a time, as `cspca predict` does but with no pictures or reports."""
    entries = []
    for case, prediction in predictions:
        result = Result.of(case, prediction)
        write_case(out / case, prediction, result)
        entries.append(Entry(case, Status.DONE, result))
    write_json(out / MANIFEST_NAME, manifest)
    write_summary(entries, out / SUMMARY_NAME)
