"""A case's folder, and a folder of cases."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from cspca.errors import CspcaError
from cspca.imaging.scans import ChosenInput, Scan
from cspca.model.manifest import MANIFEST_NAME, Manifest
from cspca.readers.cases import Identity
from cspca.system.storage import write_json
from cspca.writers.dicom import DICOM_FILES
from cspca.writers.maps import DETECTION_MAP_NAME, GLAND_MASK_NAME, PROBABILITIES_NAME, write_volume
from cspca.writers.report.case_files import REPORT_FILES, write_report_files
from cspca.writers.result import RESULT_NAME, Result, read_result
from cspca.writers.summary import SUMMARY_NAME, Entry, Status, write_summary

if TYPE_CHECKING:
    from pydicom import Dataset

    from cspca.prediction import Prediction

MAP_FILES = (DETECTION_MAP_NAME, GLAND_MASK_NAME)


def write_case(
    folder: str | PathLike[str],
    prediction: Prediction,
    *,
    case: str | None = None,
    inputs: Mapping[Scan, ChosenInput] | None = None,
    t2w_datasets: Sequence[Dataset] = (),
    patient: Identity | None = None,
    probabilities: bool = False,
    trained_on: bool | None = None,
    fingerprint: str | None = None,
) -> Result:
    """Write all of a case's files. `result.json` comes last, so its presence says that the rest is there.

    A prediction that has no exam gets no picture, report or DICOM objects.

    Args:
        case: Its name. Default: the folder's.
        inputs: Which files or series were used, and why.
        t2w_datasets: The T2's DICOM instances. With them, the DICOM objects are written.
        patient: Whom the report names. Without it, the report names nobody.
        probabilities: Write the probability volume too.
        trained_on: Whether the model trained on this exam, if that is known.
        fingerprint: What a rerun of the batch compares.

    Raises:
        CspcaError: The folder holds another exam's result, or files of these names that are not from cspca.
    """
    folder = Path(folder).expanduser()
    is_dicom = bool(prediction.exam and t2w_datasets)
    files = [*MAP_FILES]
    files += [PROBABILITIES_NAME] if probabilities else []
    files += REPORT_FILES if prediction.exam else []
    files += DICOM_FILES if is_dicom else []
    case = case or folder.resolve().name
    result = Result.of(case, prediction, inputs=inputs, trained_on=trained_on, fingerprint=fingerprint, files=files)
    _make_room(folder, result)
    _write_maps(folder, prediction)
    if probabilities:
        write_volume(prediction.probabilities(), folder / PROBABILITIES_NAME)
    if prediction.exam:
        picture = write_report_files(folder, prediction, result, t2w_datasets=t2w_datasets, patient=patient)
        if is_dicom:
            from cspca.writers.dicom.objects import write_dicom  # volumes need not wait for highdicom

            write_dicom(folder, prediction, result, t2w=t2w_datasets, picture=picture)
    write_json(folder / RESULT_NAME, result)
    return result


def write_predictions(
    out: str | PathLike[str], predictions: Iterable[tuple[str, Prediction]], manifest: Manifest
) -> None:
    """Write named predictions, one at a time, with just the files that `cspca evaluate` reads."""
    out = Path(out)
    entries = []
    for case, prediction in predictions:
        result = Result.of(case, prediction, files=MAP_FILES)
        (out / case / RESULT_NAME).unlink(missing_ok=True)
        _write_maps(out / case, prediction)
        write_json(out / case / RESULT_NAME, result)
        entries.append(Entry(case, Status.DONE, result))
    write_json(out / MANIFEST_NAME, manifest)
    write_summary(entries, out / SUMMARY_NAME)


def _write_maps(folder: Path, prediction: Prediction) -> None:
    write_volume(prediction.detection_map(), folder / DETECTION_MAP_NAME)
    write_volume(prediction.gland_mask(), folder / GLAND_MASK_NAME)


def _make_room(folder: Path, result: Result) -> None:
    """Remove an earlier result of the same exam, and refuse to replace anything else."""
    earlier_files: tuple[str, ...] = ()
    if (folder / RESULT_NAME).exists():
        earlier = read_result(folder / RESULT_NAME)
        if earlier.voxel_hash != result.voxel_hash:
            raise CspcaError(f"{folder} holds a result that may be another exam's: name another folder, or remove it.")
        earlier_files = (RESULT_NAME, *earlier.files)
    for name in result.files:
        if name not in earlier_files and (folder / name).exists():
            raise CspcaError(f"{folder / name} is no part of a result, and would be replaced: name another folder.")
    for name in earlier_files:
        (folder / Path(name).name).unlink(missing_ok=True)
