import csv
import json
import logging
import shutil
import signal
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK as sitk
from typer.testing import CliRunner

from cspca.cli import app
from cspca.detector import Detector
from cspca.errors import CspcaError
from cspca.imaging.geometry import Region
from cspca.imaging.working import FINE_SPACING, SPACING
from cspca.phantom import phantom
from cspca.pipeline.grid import to_working_grid
from cspca.readers.scans import read_exam
from cspca.system.workers import Outcome, Workers
from cspca_training.dataset import Annotation, Dataset, GlandSource
from cspca_training.preparation import preparing
from cspca_training.preparation.exclusions import Reason
from cspca_training.preparation.inputs import find_inputs
from cspca_training.preparation.model_labels import best_lesions
from cspca_training.preparation.preparing import prepare
from scribble_builder import write_form

HOSTILE = "=../<script>"
HEADER = "case,patient,t2w,lesion_mask,cspca,psa,age,adc,hbv,gland_mask,zone_mask\n"


def cspca(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def rows(dataset):
    with (dataset / "cases.csv").open(encoding="utf-8-sig") as file:
        return {row["case"]: row for row in csv.DictReader(file)}


def contents(folder):
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()}


def write_manifest(path, *cases, adc="a_adc.mha", hbv="a_hbv.mha", gland="gland.nii.gz"):
    path.write_text(HEADER + "".join(f"{case},{adc},{hbv},{gland},zones.nii.gz\n" for case in cases))
    return path


@pytest.fixture
def quickly(monkeypatch):
    """Prepare in this process, and draw nothing."""

    def run_here(self, work, jobs):
        return (Outcome(job, self.run_here(work, job)) for job in jobs)

    monkeypatch.setattr(Workers, "map", run_here)
    monkeypatch.setattr(sitk.ProcessObject, "SetGlobalDefaultNumberOfThreads", lambda count: None)
    for name in ("plot_measures", "draw_examples"):
        monkeypatch.setattr(f"cspca_training.preparation.summary.{name}", lambda *_: None)


@pytest.fixture(scope="module")
def cohort(tmp_path_factory, place, place_exam):
    """A manifest of good and bad cases, prepared into `dataset`."""
    folder = tmp_path_factory.mktemp("cohort")
    for name in "abc":
        place_exam(folder, name)
    for kind in ("lesion", "gland", "zones", "empty"):
        place(kind, folder / f"{kind}.nii.gz")
    (folder / "cut.nii.gz").write_bytes((folder / "lesion.nii.gz").read_bytes()[:600])
    manifest = write_manifest(
        folder / "cohort.csv",
        "masked,1,a_t2w.mha,lesion.nii.gz,,8,66",
        "negative,2,b_t2w.mha,empty.nii.gz,,,",
        "unlabelled,3,c_t2w.mha,,,,",
        "damaged,4,c_t2w.mha,cut.nii.gz,,,",
        f"{HOSTILE},{HOSTILE},b_t2w.mha,,no,,",
        "gland_as_lesion,5,c_t2w.mha,gland.nii.gz,,,",
    )
    assert cspca("prepare", manifest, "-o", folder / "dataset", "--workers", 1).exit_code == 1
    return folder


@pytest.fixture
def dataset(cohort, tmp_path):
    return shutil.copytree(cohort / "dataset", tmp_path / "dataset")


def test_a_prepared_case_holds_its_facts_and_its_truth(cohort, t2w_grid):
    dataset = Dataset.open(str(cohort / "dataset"))
    case = dataset.cases[0]
    assert (case.name, case.patient, case.simulated) == ("masked", "1", False)
    assert (case.annotation, case.gland_source, case.lesions) == (Annotation.MASK, GlandSource.MASK, 1)
    assert (case.clinical.psa, case.clinical.age, case.psa_density, case.diffusion_shift_mm) == (8, 66, None, None)
    assert np.array_equal(dataset.truth(case).lesion.dense(t2w_grid.shape), phantom().lesion)
    assert np.array_equal(dataset.truth(case).gland.dense(t2w_grid.shape), phantom().gland)


@pytest.mark.parametrize("spacing", [SPACING, FINE_SPACING, (0.75, 0.75, 2.0)])
def test_at_any_spacing_training_sees_the_very_voxels_that_prediction_does(spacing, cohort, t2w_grid):
    stored = Dataset.open(cohort / "dataset")
    dataset = stored.at(spacing)
    case = dataset.cases[0]
    expected = to_working_grid(read_exam(**{scan: cohort / f"a_{scan}.mha" for scan in ("t2w", "adc", "hbv")}), spacing)
    exam, labels = dataset.exam(case), dataset.labels(case)
    assert np.array_equal(exam.channels, expected.channels)
    assert (exam.grid, exam.scales, exam.voxel_hash) == (case.grid, expected.scales, expected.voxel_hash)
    volume_ml = labels.lesion.voxels * case.grid.voxel_ml
    assert volume_ml == pytest.approx(phantom().lesion.sum() * t2w_grid.voxel_ml, rel=0.1)
    centre = t2w_grid.to_patient(Region.of(phantom().lesion).centroid)
    assert case.grid.to_patient(labels.lesion.centroid) == pytest.approx(centre, abs=0.5)
    assert 0 < labels.peripheral_zone.voxels < labels.gland.voxels
    assert dataset.digest == stored.digest


def test_bad_cases_are_left_out_with_their_cause(cohort):
    table = rows(cohort / "dataset")
    assert (table["unlabelled"]["status"], table["damaged"]["status"]) == ("unlabelled", "failed")
    assert "cut.nii.gz is truncated" in table["damaged"]["notes"]
    assert "gland.nii.gz marks nearly the whole gland" in table["gland_as_lesion"]["notes"]
    assert sorted(path.name for path in (cohort / "dataset/cases").iterdir()) == ["masked", "negative", "script"]
    for picture in ("summary.png", "marks.png"):
        assert (cohort / "dataset" / picture).read_bytes().startswith(b"\x89PNG")


def test_hostile_text_stays_text_and_copies_share_a_fold(cohort):
    table = rows(cohort / "dataset")
    assert table["script"]["patient"] == f"'{HOSTILE}"
    assert (table["script"]["duplicates"], table["script"]["fold"]) == ("negative", table["negative"]["fold"])


def test_a_split_chooses_cases_and_a_rerun_redoes_none(cohort, dataset, tmp_path, caplog, quickly):
    (splits := tmp_path / "splits.json").write_text(json.dumps([{"val": ["negative", "gone"]}, {"val": ["masked"]}]))
    with caplog.at_level(logging.INFO):
        summary = prepare(str(cohort / "cohort.csv"), str(dataset), splits=str(splits))
    assert {case.name: case.fold for case in Dataset.open(dataset).cases} == {"masked": 1, "negative": 0}
    assert "Preparing 0 cases; 2 more" in caplog.text
    for line in ("Cases: 2, from 2 patients", "Lesions: 1 in masks", "4 not in the splits"):
        assert line in str(summary)


GOOD = "masked,1,a_t2w.mha,lesion.nii.gz,,8,66", "negative,2,b_t2w.mha,empty.nii.gz,,,"


@pytest.mark.parametrize(("name", "size"), [("channels.npy", 5000), ("labels.npz", 0), ("labels-fine.npz", 300)])
def test_a_damaged_file_is_named_and_then_repaired(name, size, cohort, dataset, quickly):
    path = dataset / "cases/masked" / name
    whole = path.read_bytes()
    path.write_bytes(whole[:size])
    with pytest.raises(CspcaError, match=f"masked/{name} is missing or damaged"):
        Dataset.open(dataset).check_files()
    (dataset / "dataset.json").write_text("")
    prepare(write_manifest(cohort / "good.csv", *GOOD), dataset)
    Dataset.open(dataset).check_files()
    assert path.stat().st_size == len(whole)


def test_a_case_is_redone_once_its_mask_or_row_changes(cohort, dataset, place, quickly):
    mask = place("lesion", cohort / "changing.nii.gz")
    manifest = write_manifest(cohort / "changing.csv", "masked,1,a_t2w.mha,changing.nii.gz,,9,66", GOOD[1])
    assert prepare(manifest, dataset).cases[0].psa == 9
    place("empty", mask)
    assert prepare(manifest, dataset).cases[0].annotation is Annotation.NEGATIVE


@pytest.mark.parametrize(
    ("cases", "options", "cause"),
    [
        (["masked,1,a_t2w.mha,empty.nii.gz,,,"], {}, "needs two patients"),
        (GOOD, {"meanings": ["F=lesion"]}, "--map names 'f'.*include: 1, 2"),
        (GOOD, {"splits": [{"val": ["masked", "negative"]}, {"val": ["gone"]}]}, "fewer than two folds"),
        (["x,1,a_t2w.mha,,no,,", "y,2,b_t2w.mha,,no,,"], {}, "data set of other exams"),
        (["masked,1,c_t2w.mha,,no,,", "negative,2,d_t2w.mha,,no,,"], {}, "data set of other exams"),
    ],
)
def test_a_refused_run_leaves_the_data_set_as_it_was(cases, options, cause, cohort, dataset, place_exam, quickly):
    place_exam(cohort, "d")
    if "splits" in options:
        (cohort / "splits.json").write_text(json.dumps(options["splits"]))
        options = {"splits": cohort / "splits.json"}
    before = contents(dataset)
    with pytest.raises(CspcaError, match=cause):
        prepare(write_manifest(cohort / "refused.csv", *cases), dataset, **options)
    assert contents(dataset) == before


def test_an_interrupted_run_changes_nothing_and_is_resumed(cohort, dataset, monkeypatch, caplog, quickly):
    manifest = write_manifest(cohort / "again.csv", "masked,1,a_t2w.mha,,no,,", GOOD[1])
    digest = Dataset.open(dataset).digest
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(preparing, "assign_folds", lambda *_: signal.default_int_handler(signal.SIGINT, None))
        prepare(manifest, dataset)
    assert Dataset.open(dataset).digest == digest
    with caplog.at_level(logging.INFO):
        prepare(manifest, dataset)
    resumed = Dataset.open(dataset)
    assert "Preparing 0 cases" in caplog.text and not resumed.labels(resumed.cases[0]).lesion.voxels


def test_a_column_that_a_user_adds_to_the_table_is_kept(cohort, dataset, quickly):
    heading, *rows = (dataset / "cases.csv").read_text().splitlines()
    (dataset / "cases.csv").write_text("\n".join([f"{heading},checked", *(f"{row},by me" for row in rows)]))
    prepare(write_manifest(cohort / "same.csv", *GOOD), dataset)
    assert (dataset / "cases.csv").read_text().count("by me") >= len(GOOD)


@pytest.mark.parametrize("name", ["dataset.json", "cases.csv"])
def test_a_users_own_files_are_not_written_over(name, cohort, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(CspcaError, match="other than a data set"):
        prepare(cohort / "cohort.csv", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_native_crash_costs_one_case_and_workers_do_without_torch(cohort, tmp_path, monkeypatch):
    (tmp_path / "torch.py").write_text("raise ImportError('a worker imported torch')")
    monkeypatch.syspath_prepend(tmp_path)
    masked, negative = find_inputs(write_manifest(cohort / "good.csv", *GOOD))
    scan = SimpleNamespace(path=None, stamp=str, read=partial(signal.raise_signal, signal.SIGSEGV))
    crashing = replace(masked, source=replace(masked.source, name="crash", scans={"t2w": scan}))
    monkeypatch.setattr(preparing, "find_inputs", lambda *_, **__: [crashing, masked, negative])
    summary = prepare(cohort, tmp_path / "dataset", workers=1, fine=False)
    assert [(case.name, case.fine_scales) for case in summary.cases] == [("masked", None), ("negative", None)]
    (crashed,) = summary.exclusions
    assert (crashed.name, crashed.reason) == ("crash", Reason.FAILED) and "crashed" in crashed.detail


def test_diffusion_scans_are_lined_up_with_the_t2(cohort, tmp_path, quickly):
    for scan in ("adc", "hbv"):
        image = sitk.ReadImage(cohort / f"a_{scan}.mha")
        image.SetOrigin(np.add(image.GetOrigin(), (12, 0, 0)).tolist())
        sitk.WriteImage(image, cohort / f"moved_{scan}.mha")
    manifest = write_manifest(cohort / "moved.csv", *GOOD, adc="moved_adc.mha", hbv="moved_hbv.mha")
    case = prepare(manifest, tmp_path, fine=False).cases[0]
    assert case.diffusion_shift_mm == pytest.approx((-12, 0, 0), abs=1.5)
    lesion, adc = Dataset.open(tmp_path).labels(case).lesion, Dataset.open(tmp_path).exam(case).channels[1]
    assert np.median(lesion.box.cut(adc)[lesion.mask]) < 1000


def test_doubted_exams_are_kept_only_while_doubts_are_allowed(cohort, tmp_path, quickly):
    adc = sitk.ReadImage(cohort / "a_adc.mha")
    sitk.WriteImage(adc[:, :, : adc.GetDepth() // 2 + 1], cohort / "short_adc.mha")
    manifest = write_manifest(cohort / "doubted.csv", *GOOD, adc="short_adc.mha")
    assert cspca("prepare", manifest, "-o", tmp_path, "--allow-doubts", "--no-fine").exit_code == 0
    assert "short_adc.mha" in rows(tmp_path)["masked"]["flags"]
    with pytest.raises(CspcaError, match="usable cases come from 0"):
        prepare(manifest, tmp_path, fine=False)


def test_a_zone_alone_is_not_taken_for_a_lesion_where_other_masks_hold_anatomy(cohort, dataset, quickly):
    zones = sitk.ReadImage(cohort / "zones.nii.gz")
    sitk.WriteImage(zones == 2, cohort / "zone.nii.gz")
    cases = *GOOD, "both,3,c_t2w.mha,zones.nii.gz,,,", "zone,4,c_t2w.mha,zone.nii.gz,,,"
    summary = prepare(write_manifest(cohort / "anatomy.csv", *cases), dataset)
    assert [(case.name, case.reason) for case in summary.exclusions] == [("both", "failed"), ("zone", "failed")]


@pytest.mark.parametrize(("offset_mm", "refused"), [(10, False), (30, True)])
def test_a_stray_lesion_mark_far_from_the_gland_fails_its_case(offset_mm, refused, cohort, dataset, t2w_grid, quickly):
    edge = min(np.argwhere(phantom().gland), key=lambda index: index[2])
    marks = np.zeros(t2w_grid.shape, bool)
    marks[*np.argwhere(phantom().lesion)[0]] = marks[*edge - (0, 0, round(offset_mm / t2w_grid.spacing[0]))] = True
    write_form("markups, LPS", dataset.parent / "scribbles", "drawn", {"lesion": marks}, t2w_grid)
    manifest = write_manifest(cohort / "drawn.csv", *GOOD, "drawn,3,c_t2w.mha,,,,")
    summary = prepare(manifest, dataset, scribbles=dataset.parent / "scribbles")
    assert summary.failed is refused
    assert all("mm from the gland" in case.detail for case in summary.exclusions)


def test_numbers_that_are_mapped_for_scribbles_leave_masks_alone(cohort, dataset, t2w_grid, quickly):
    write_form("itk-snap", dataset.parent / "scribbles", "negative", {"gland": phantom().lesion}, t2w_grid)
    options = {"scribbles": dataset.parent / "scribbles", "meanings": ["1=gland"]}
    summary = prepare(write_manifest(cohort / "good.csv", *GOOD), dataset, **options)
    assert [case.annotation for case in summary.cases] == ["mask", "negative"]


def test_a_model_labels_the_gland_and_scribbles_a_positive_exam_and_neither_is_truth(cohort, tmp_path, quickly):
    (manifest := cohort / "positive.csv").write_text(
        HEADER
        + "positive,1,a_t2w.mha,,yes,,,a_adc.mha,a_hbv.mha,,\nnegative,2,b_t2w.mha,,no,,,a_adc.mha,,gland.nii.gz,\n"
    )
    for model, annotation in (("starter", Annotation.MODEL_SCRIBBLES), (None, Annotation.POSITIVE)):
        case = prepare(manifest, tmp_path, pseudo_labels=model, fine=False).cases[1]
        labels, truth = Dataset.open(tmp_path).labels(case), Dataset.open(tmp_path).truth(case)
        assert (case.annotation, case.gland_source, case.positive) == (annotation, GlandSource.MODEL, True)
        assert not (truth.lesion.voxels or truth.gland.voxels or labels.lesion_free.any())
        assert labels.gland.voxels * case.grid.voxel_ml > 20
        whole = Dataset.open(cohort / "dataset").labels(Dataset.open(cohort / "dataset").cases[0]).lesion
        assert whole.within(labels.lesion.box)[labels.lesion.mask].all()
        assert bool(labels.lesion.voxels) is bool(model)


def test_a_model_that_labels_the_gland_labels_the_zone_too(cohort, tmp_path, quickly, monkeypatch):
    find = Detector.find

    def all_peripheral(detector, exam):
        findings = find(detector, exam)
        return replace(findings, peripheral_zone=findings.gland)

    monkeypatch.setattr(Detector, "find", all_peripheral)
    (manifest := cohort / "no-gland.csv").write_text(
        HEADER + "bare,1,a_t2w.mha,,yes,,,a_adc.mha,a_hbv.mha,,\nmasked,2,b_t2w.mha,,no,,,a_adc.mha,,gland.nii.gz,\n"
    )
    cases = prepare(manifest, tmp_path, fine=False).cases
    bare, masked = map(Dataset.open(tmp_path).labels, cases)
    assert bare.peripheral_zone.voxels == bare.gland.voxels > 0
    assert not masked.peripheral_zone.voxels


@pytest.mark.parametrize(("count", "starts"), [(1, [20]), (2, [20, 40]), (5, [0, 20, 40])])
def test_the_best_candidates_are_chosen_and_none_is_made_up(count, starts):
    block = np.ones((2, 5, 5), bool)
    scores = {0: 0.05, 20: 0.9, 40: 0.3}
    candidates = [SimpleNamespace(score=score, region=Region.of(block, (3, 7, x))) for x, score in scores.items()]
    assert sorted(lesion.box.start[2] for lesion in best_lesions(candidates, count)) == starts
