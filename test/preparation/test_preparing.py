import csv
import json
import logging
import shutil
import signal

import numpy as np
import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from cspca.cli import app
from cspca.errors import CspcaError
from cspca.phantom import phantom
from cspca.pipeline.grid import to_working_grid
from cspca.writers.result import RESULT_NAME, read_result
from cspca_training.dataset import Annotation, Dataset, GlandSource
from cspca_training.labels.legend import Legend
from cspca_training.preparation import preparing, sources
from cspca_training.preparation.case import finished_record, prepare_case
from cspca_training.preparation.exclusions import Reason
from cspca_training.preparation.summary import Summary
from scribble_builder import FORMS, write_form

HOSTILE = "=../<script>"


def cspca(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(dataset):
    with (dataset / "cases.csv").open() as file:
        return {row["case"]: row for row in csv.DictReader(file)}


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, place, place_exam):
    """A manifest of good and bad cases, prepared into `dataset`."""
    folder = tmp_path_factory.mktemp("cohort")
    place_exam(folder, "a")
    for kind in ("lesion", "gland", "zones", "empty"):
        place(kind, folder / f"{kind}.nii.gz")
    (folder / "cut.nii.gz").write_bytes((folder / "lesion.nii.gz").read_bytes()[:600])
    cases = [
        "masked,1,lesion.nii.gz,,0.2",
        "negative,2,empty.nii.gz,,",
        "unlabelled,3,empty.nii.gz,yes,",
        "damaged,4,cut.nii.gz,,",
        f"{HOSTILE},{HOSTILE},,no,",
        "gland_as_lesion,5,zones.nii.gz,,",
    ]
    header = "case,patient,lesion_mask,cspca,psad,t2w,adc,hbv,gland_mask,zone_mask\n"
    same = ",a_t2w.mha,a_adc.mha,a_hbv.mha,gland.nii.gz,zones.nii.gz\n"
    (folder / "cohort.csv").write_text(header + same.join(cases) + same)
    assert cspca("prepare", folder / "cohort.csv", "-o", folder / "dataset", "--workers", 1).exit_code == 1
    return folder


def test_a_prepared_case_holds_the_working_exam_and_its_labels(cohort, t2w_grid):
    dataset = Dataset.open(cohort / "dataset")
    case = next(case for case in dataset.cases if case.name == "masked")
    assert (case.annotation, case.gland_source, case.lesions) == (Annotation.MASK, GlandSource.MASK, 1)
    assert (case.patient, case.psa_density, case.simulated) == ("1", 0.2, False)
    assert np.allclose(dataset.exam(case).channels, to_working_grid(phantom().exam).channels, rtol=0.002, atol=0.5)
    assert np.array_equal(dataset.truth(case).lesion.dense(t2w_grid.shape), phantom().lesion)
    assert np.array_equal(dataset.truth(case).gland.dense(t2w_grid.shape), phantom().gland)
    labels = dataset.labels(case)
    assert labels.lesion.voxels * 3 == pytest.approx(phantom().lesion.sum() * t2w_grid.voxel_ml * 1000, rel=0.05)
    assert 0 < labels.peripheral_zone.voxels < labels.gland.voxels
    assert dataset.folds == [0, 1, 2]


def test_bad_cases_are_left_out_with_their_cause(cohort):
    table = rows(cohort / "dataset")
    assert (table["unlabelled"]["status"], table["damaged"]["status"]) == ("unlabelled", "failed")
    assert "cut.nii.gz is truncated" in table["damaged"]["notes"]
    assert "zones.nii.gz marks nearly the whole gland" in table["gland_as_lesion"]["notes"]
    assert sorted(path.name for path in (cohort / "dataset/cases").iterdir()) == ["masked", "negative", "script"]
    assert (cohort / "dataset/summary.png").read_bytes().startswith(b"\x89PNG")


def test_hostile_text_stays_text(cohort):
    assert rows(cohort / "dataset")["script"]["patient"] == f"'{HOSTILE}"


def test_a_split_chooses_cases_and_a_rerun_redoes_none(cohort, tmp_path, caplog):
    dataset = shutil.copytree(cohort / "dataset", tmp_path / "dataset")
    (splits := tmp_path / "splits.json").write_text(json.dumps([{"val": ["negative", "gone"]}, {"val": ["masked"]}]))
    with caplog.at_level(logging.INFO):
        assert cspca("prepare", cohort / "cohort.csv", "-o", dataset, "--splits", splits).exit_code == 0
    assert {case.name: case.fold for case in Dataset.open(dataset).cases} == {"masked": 1, "negative": 0}
    for line in (
        "Preparing 0 cases; 2 more",
        "Cases: 2, from 2 patients",
        "Lesions: 1 in masks",
        "4 not in the splits",
    ):
        assert line in caplog.text


@pytest.mark.parametrize("changed", ["a_adc.mha", "lesion.nii.gz", "cohort.csv", "dataset/cases/masked/labels.npz"])
def test_a_case_is_redone_once_an_input_changes_or_an_array_is_lost(changed, cohort):
    def is_finished():
        return finished_record(
            sources.find_entries(cohort / "cohort.csv")[0], legend=Legend(), dataset=cohort / "dataset"
        )

    path = cohort / changed
    assert is_finished()
    original = path.rename(cohort / "original")
    try:
        if path.suffix != ".npz":
            path.write_bytes(original.read_bytes().replace(b",0.2,", b",0.3,"))
        assert not is_finished()
    finally:
        original.replace(path)


class Crash:
    """Stands in for a scan whose decoder crashes, once it is unpickled in a worker."""

    def __reduce__(self):
        return signal.raise_signal, (signal.SIGSEGV,)


def test_a_native_crash_costs_one_case_and_workers_do_without_torch(cohort, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('a worker imported torch')")
    monkeypatch.syspath_prepend(tmp_path)
    found = sources.find_entries(cohort / "cohort.csv")
    object.__setattr__(found[0], "payload", Crash())
    monkeypatch.setattr(preparing, "find_entries", lambda *_, **__: [found[0], found[1], found[4]])
    summary = preparing.prepare(cohort, tmp_path / "dataset", workers=1)
    assert [case.name for case in summary.cases] == ["negative", "script"]
    (crashed,) = summary.exclusions
    assert (crashed.name, crashed.reason) == ("masked", Reason.FAILED) and "crashed" in crashed.detail


@pytest.mark.parametrize("name", ["dataset.json", "cases.csv"])
def test_a_users_own_files_are_not_written_over(name, cohort, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(CspcaError, match="other than a data set"):
        preparing.prepare(cohort / "cohort.csv", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_rerun_that_prepares_nothing_leaves_the_data_set_whole(cohort):
    (table := cohort / "faulty.csv").write_text("case,t2w,adc,lesion_mask\nmasked,a_t2w.mha,a_adc.mha,cut.nii.gz\n")
    with pytest.raises(CspcaError, match="needs two patients"):
        preparing.prepare(table, cohort / "dataset", workers=1)
    assert len(Dataset.open(cohort / "dataset").cases) == 3


@pytest.mark.parametrize(("offset_mm", "refused"), [(10, False), (30, True)])
def test_a_stray_lesion_mark_far_from_the_gland_fails_its_case(offset_mm, refused, cohort, tmp_path, t2w_grid):
    edge = min(np.argwhere(phantom().gland), key=lambda index: index[2])
    marks = np.zeros(t2w_grid.shape, bool)
    marks[*np.argwhere(phantom().lesion)[0]] = marks[*edge - (0, 0, round(offset_mm / t2w_grid.spacing[0]))] = True
    write_form("markups, LPS", tmp_path, "masked", {"lesion": marks}, t2w_grid)
    entry = sources.find_entries(cohort / "cohort.csv", scribbles=tmp_path)[0]
    fault = r"masked.mrk.json has a lesion mark (29|30|31) mm from the gland"
    with pytest.raises(CspcaError, match=fault) if refused else pytest.raises(StopIteration):
        next(prepare_case(entry, legend=Legend(), dataset=tmp_path / "dataset"))


def test_the_summary_asks_for_negatives_when_every_exam_is_scribbled(cohort):
    record = finished_record(
        sources.find_entries(cohort / "cohort.csv")[0], legend=Legend(), dataset=cohort / "dataset"
    )
    scribbled = replace(record, case=replace(record.case, annotation=Annotation.SCRIBBLES))
    assert "lists negative exams" in " ".join(Summary([scribbled], []).lines())
    assert "list negative exams" not in " ".join(Summary([scribbled, record], []).lines())


def test_scribbles_in_every_form_go_through_prepare_train_and_predict(tmp_path, place, place_exam, t2w_grid):
    z, y, x = (round(indices.mean()) for indices in np.nonzero(phantom().lesion))
    stroke = np.zeros(t2w_grid.shape, bool)
    stroke[z, range(y - 3, y + 4), range(x - 3, x + 4)] = True
    forms = ["itk-snap", "segmentation, layered", "markups, RAS", "fcsv, LPS"]
    assert {FORMS[form][0] for form in forms} == {".nii.gz", ".seg.nrrd", ".mrk.json", ".fcsv"}
    for number, form in enumerate(forms):
        place_exam(tmp_path / "exams", f"case{number}")
        write_form(form, tmp_path / "scribbles", f"case{number}", {"lesion": stroke, "gland": stroke & False}, t2w_grid)
    place_exam(tmp_path / "exams", "negative"), place_exam(tmp_path / "exams", "masked")
    place("lesion", tmp_path / "mask.nii.gz")
    (tmp_path / "labels.csv").write_text("case,cspca,lesion_mask\nnegative,no,\nmasked,,mask.nii.gz\n")

    options = "--scribbles", tmp_path / "scribbles", "--map", "1=lesion", "--labels", tmp_path / "labels.csv"
    assert cspca("prepare", tmp_path / "exams", *options, "--workers", 1, "-o", tmp_path / "dataset").exit_code == 0
    dataset = Dataset.open(tmp_path / "dataset")
    assert [case.annotation for case in dataset.cases] == [*["scribbles"] * 4, "mask", "negative"]
    first, *others = (dataset.labels(case).lesion.dense(case.grid.shape) for case in dataset.cases[:4])
    assert first.any() and all(np.array_equal(first, other) for other in others)
    for case in dataset.cases:
        gland = dataset.labels(case).gland
        assert case.gland_source is GlandSource.MODEL and not dataset.truth(case).gland.voxels
        assert gland.dense(case.grid.shape)[first].mean() > 0.5 and gland.voxels * case.grid.voxel_ml > 20

    options = "--init", "starter", "--fold", 0, "--steps", 2
    assert cspca("train", tmp_path / "dataset", *options, "-o", tmp_path / "run").exit_code == 0
    options = "--model", tmp_path / "run/model", "-o", tmp_path / "out"
    assert cspca("predict", tmp_path / "exams/case0_t2w.mha", *options).exit_code == 0
    assert read_result(tmp_path / "out/case0" / RESULT_NAME).is_determined
