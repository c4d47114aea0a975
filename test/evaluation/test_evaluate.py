"""`cspca evaluate`, from folders to `metrics.json`."""

import csv
import dataclasses
import json
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest
import SimpleITK as sitk
from msgspec.structs import replace
from typer.testing import CliRunner

from cspca.cli import app
from cspca.errors import InputError
from cspca.imaging.geometry import Box
from cspca.imaging.resampling import to_image
from cspca.system.quiet import import_quietly
from cspca.writers.folder import write_predictions
from cspca.writers.metaimage import write_regions
from cspca.writers.summary import Entry, Status, write_summary
from cspca_training.dataset import Annotation
from cspca_training.evaluation import evaluate as command
from cspca_training.evaluation.scores import Metric
from cspca_training.evaluation.scoring import score_predictions
from scored_cohort import ELSEWHERE, GRID, LESION, cuboid, manifest, prediction, write_dataset
from scribble_builder import write_segmentation

# The likelihoods rank the cases perfectly, and the maps' maxima do not.
PREDICTIONS = {
    "1_1": prediction(0.8, {LESION: 0.6}),
    "2_2": prediction(0.2, {ELSEWHERE: 0.9}),
    "3_3": prediction(0.7, {ELSEWHERE: 0.3}),
    "4_4": prediction(0.1, {}, gland=cuboid((1, 30, 30), (2, 44, 44))),
}
CASES = list(PREDICTIONS)


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("dataset"))


@pytest.fixture
def out(tmp_path):
    write_predictions(tmp_path / "out", PREDICTIONS.items(), manifest())
    return tmp_path / "out"


@pytest.fixture
def maps(tmp_path):
    (tmp_path / "maps").mkdir()
    for name, predicted in PREDICTIONS.items():
        sitk.WriteImage(predicted.detection_map(), tmp_path / f"maps/{name}_detection_map.nii.gz")
    return tmp_path / "maps"


@pytest.fixture
def masks(tmp_path, dataset):
    (tmp_path / "masks").mkdir()
    for case in dataset.cases:
        mask = 3 * dataset.truth(case).lesion.dense(GRID.shape).astype(np.int32)
        sitk.WriteImage(to_image(mask, GRID), tmp_path / f"masks/{case.name}.nii.gz")
    return tmp_path / "masks"


@pytest.fixture
def evaluate(tmp_path, monkeypatch):
    """The command's function, without the plots that take most of its time on four cases."""
    monkeypatch.setattr(command, "draw_curves", lambda *_: None)
    return lambda folder, truth, **options: command.evaluate(folder, truth, tmp_path / "scores", rounds=10, **options)


def invoke(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--bootstrap", "20"], catch_exceptions=False)


def test_the_command_scores_the_reported_likelihood_and_compares_models(out, maps, dataset, tmp_path):
    write_regions(tmp_path / "hit.mha", {LESION: 0.5}, GRID, dtype=np.float32)
    sitk.WriteImage(sitk.ReadImage(tmp_path / "hit.mha"), maps / "3_3_detection_map.nii.gz")

    result = invoke(out, "--truth", dataset.folder, "--against", maps, "-o", tmp_path / "scores")

    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert result.exit_code == 0
    assert "1 of 2 lesions" in result.output
    assert [metrics[metric] for metric in Metric] == pytest.approx([1, 0.25, 0.625, 0.5, 0.5, 0.5, 0.875])
    assert metrics["intervals"]["ap"]["low"] < 0.25 < metrics["intervals"]["ap"]["high"]
    assert metrics["comparison"]["differences"]["auroc"]["value"] == 0.5
    assert (metrics["comparison"]["more_hits"], metrics["comparison"]["fewer_hits"]) == ([], ["3_3"])
    with (tmp_path / "scores/case_scores.csv").open() as file:
        assert [row["hits"] + row["other_hits"] for row in csv.DictReader(file)] == ["11", "00", "01", "00"]
    assert {path.name for path in (tmp_path / "scores").glob("*.png")} == {"froc.png", "pr.png", "roc.png"}


def test_memory_and_disk_give_the_same_figures(out, dataset, evaluate):
    scores = score_predictions((case, dataset.truth(case), PREDICTIONS[case.name]) for case in dataset.cases)
    report = evaluate(out, dataset.folder)
    assert [getattr(report, metric) for metric in Metric] == [scores[metric] for metric in Metric]


def test_plain_maps_get_the_figures_of_evaluate_folder(maps, masks, evaluate):
    theirs = import_quietly("picai_eval").evaluate_folder(maps, masks, verbose=0)
    ours = evaluate(maps, masks)
    assert (ours.auroc, ours.ap, ours.sensitivity_at_1fp) == (theirs.auroc, theirs.AP, theirs.lesion_TPR_at_FPR(1))
    assert list(ours.undefined) == [Metric.GLAND_DICE]


def test_a_model_compared_with_itself_differs_in_no_bootstrap_round(out, dataset, evaluate):
    differences = evaluate(out, dataset.folder, against=out).comparison.differences
    assert {(each.value, each.interval.low, each.interval.high) for each in differences.values()} == {(0, 0, 0)}


def test_failed_cases_count_as_wrong_and_set_the_exit_status(out, dataset, tmp_path):
    for name in ("1_1", "2_2"):
        shutil.rmtree(out / name)
    write_summary(
        [Entry("1_1", Status.FAILED, error="No ADC."), *(Entry(name, Status.DONE) for name in CASES[1:])],
        out / "summary.csv",
    )

    result = invoke(out, "--truth", dataset.folder, "-o", tmp_path / "scores")

    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert result.exit_code == 1
    assert "scored as wrong (2): 1_1, 2_2" in result.output
    assert metrics["failed"] == {"1_1": "No ADC.", "2_2": "Its files are missing."}
    assert (metrics["counts"]["cases"], metrics["counts"]["lesions"], metrics["auroc"]) == (4, 2, 0.25)


def test_cases_that_predict_was_never_given_are_listed_and_left_out(masks, tmp_path, evaluate):
    write_predictions(tmp_path / "out", [("2_2", PREDICTIONS["2_2"]), ("9_9", PREDICTIONS["1_1"])], manifest())
    report = evaluate(tmp_path / "out", masks)
    assert (report.not_predicted, list(report.unlabelled)) == (["1_1", "3_3", "4_4"], ["9_9"])
    assert (report.auroc, report.ap, report.score, report.fp_per_patient) == (None, None, None, 1)
    assert report.undefined[Metric.AUROC] == "undefined: every case is negative"


def test_a_gap_in_plain_maps_is_refused_unless_it_is_meant(maps, masks, out, evaluate):
    (maps / "3_3_detection_map.nii.gz").unlink()
    for folder, options in ((maps, {}), (out, {"against": maps})):
        with pytest.raises(InputError, match=r"maps has no prediction for 1 of 4 cases \(3_3\)"):
            evaluate(folder, masks, **options)
        assert evaluate(folder, masks, subset=True, **options).not_predicted == ["3_3"]


def test_two_files_for_one_case_are_refused(maps, masks, evaluate):
    np.save(maps / "2_2.npy", np.zeros(GRID.shape))
    with pytest.raises(InputError, match="two predictions for 2_2"):
        evaluate(maps, masks)


def test_other_tools_layouts_give_the_same_figures(maps, masks, tmp_path, evaluate):
    expected = evaluate(maps, masks)
    for mask in masks.iterdir():
        mask.rename(maps / mask.name.replace(".nii", "_label.nii"))
    images = {name: PREDICTIONS[name].detection_map() for name in CASES}
    for name in CASES[:3]:
        (maps / f"{name}_detection_map.nii.gz").unlink()
    sitk.WriteImage(sitk.DICOMOrient(images["1_1"], "RAI"), maps / "1_1_detection_map.nrrd")
    np.save(maps / "2_2_detection_map.npy", sitk.GetArrayFromImage(images["2_2"]))
    sitk.WriteImage(sitk.GetImageFromArray(sitk.GetArrayFromImage(images["3_3"])), maps / "3_3_detection_map.mha")
    (maps / "._1_1.nii.gz").write_text("clutter")

    report = evaluate(maps, maps)

    assert (report.auroc, report.ap, report.counts) == (expected.auroc, expected.ap, expected.counts)


def test_grand_challenge_outputs_bring_their_likelihoods(masks, tmp_path, evaluate):
    for name, predicted in PREDICTIONS.items():
        (folder := tmp_path / "jobs" / name / "images/cspca-detection-map").mkdir(parents=True)
        sitk.WriteImage(predicted.detection_map(), folder / "cspca_detection_map.mha")
        (folder.parents[1] / "cspca-case-level-likelihood.json").write_text(str(predicted.likelihood))
    assert evaluate(tmp_path / "jobs", masks).auroc == 1


def test_a_cropped_map_does_not_trim_the_truth(maps, masks, evaluate):
    corner = Box((0, 0, 0), (8, 38, 38))
    image = to_image(LESION.within(corner).astype(np.float32), GRID.within(corner))
    sitk.WriteImage(image, maps / "1_1_detection_map.nii.gz")
    assert evaluate(maps, masks).counts.hits == 0


@pytest.mark.parametrize(
    ("voxels", "grid", "cause"),
    [
        (LESION.dense(GRID.shape) * np.linspace(0.1, 0.9, 104), GRID, "not a detection map"),
        (LESION.dense(GRID.shape) * 1.5, GRID, "not between 0 and 1"),
        (LESION.dense(GRID.shape) * -0.5, GRID, "not between 0 and 1"),
        (np.where(LESION.dense(GRID.shape), np.nan, 0), GRID, "not between 0 and 1"),
        (np.zeros(GRID.shape), replace(GRID, origin=(900, 0, 0)), "do not overlap in patient space"),
        (np.zeros((7, 104, 104)), None, "its shape"),
    ],
)
def test_a_faulty_map_is_refused_by_name(voxels, grid, cause, maps, masks, evaluate):
    (maps / "2_2_detection_map.nii.gz").unlink()
    sitk.WriteImage(to_image(voxels, grid) if grid else sitk.GetImageFromArray(voxels), maps / "2_2.mha", True)
    with pytest.raises(InputError, match=f"2_2.mha.*{cause}"):
        evaluate(maps, masks)


def test_folders_with_nothing_to_pair_are_refused(maps, masks, tmp_path, evaluate):
    with pytest.raises(InputError, match="holds no predictions"):
        evaluate(tmp_path / "absent", masks)
    with pytest.raises(InputError, match="holds no labels"):
        evaluate(maps, tmp_path / "absent")
    with pytest.raises(InputError, match="give them the same names"):
        evaluate(maps, write_dataset(tmp_path / "others", first=7, count=1).folder)


def test_it_says_when_the_model_trained_on_scored_patients(dataset, tmp_path, evaluate):
    model = manifest(patients="12", held_out="2")
    predictions = [(name, dataclasses.replace(each, model=model.identity())) for name, each in PREDICTIONS.items()]
    write_predictions(tmp_path / "out", predictions, model)
    report = evaluate(tmp_path / "out", dataset.folder)
    assert report.trained_on == ["1_1"]
    assert any("trained on the patients of 1 of 4 cases" in line for line in report.lines())

    write_predictions(tmp_path / "out", predictions, msgspec.structs.replace(model, name="another"))
    assert "It is unknown whether the model was trained" in evaluate(tmp_path / "out", dataset.folder).warnings[0]


def test_a_training_case_is_known_by_its_name_where_the_truth_has_no_patient_ids(masks, tmp_path, evaluate):
    model = manifest(patients=["an ID from a table", "3_3"])
    predictions = [(name, dataclasses.replace(each, model=model.identity())) for name, each in PREDICTIONS.items()]
    write_predictions(tmp_path / "out", predictions, model)
    assert evaluate(tmp_path / "out", masks).trained_on == ["3_3"]


def test_a_cropped_slicer_segmentation_is_a_mask(maps, masks, evaluate):
    expected = evaluate(maps, masks).counts
    (masks / "1_1.nii.gz").unlink()
    write_segmentation(masks / "1_1.seg.nrrd", {"lesion": LESION.dense(GRID.shape)}, GRID, layered=False)
    assert evaluate(maps, masks).counts == expected


@pytest.mark.parametrize("chosen_by_score", [False, True])
def test_it_speaks_of_flattery_only_where_checkpoints_competed(chosen_by_score, dataset, tmp_path, evaluate):
    model = manifest(patients="1234", held_out="1234")
    model = replace(model, members=(replace(model.members[0], chosen_by_score=chosen_by_score),))
    predictions = [(name, dataclasses.replace(each, model=model.identity())) for name, each in PREDICTIONS.items()]
    write_predictions(tmp_path / "out", predictions, model)
    assert any("flatters" in line for line in evaluate(tmp_path / "out", dataset.folder).lines()) is chosen_by_score


def test_a_comparison_says_when_only_one_model_had_psa_density(out, dataset, tmp_path, evaluate):
    with_psa = PREDICTIONS | {"1_1": dataclasses.replace(PREDICTIONS["1_1"], psa_density=0.2)}
    write_predictions(tmp_path / "psa", with_psa.items(), manifest())
    assert evaluate(out, dataset.folder, against=out).comparison.warnings == []
    assert "PSA density in 1 cases (1_1)" in list(evaluate(out, dataset.folder, against=tmp_path / "psa").lines())[-1]


def test_it_says_when_cases_are_simulated(out, masks, tmp_path, evaluate):
    assert evaluate(out, masks).simulated_cases == 0
    assert evaluate(out, write_dataset(tmp_path / "painted", simulated=True).folder).simulated_cases == 4
    (masks.parent / "simulation.json").write_text("{}")
    assert any("4 of 4 cases are simulated" in line for line in evaluate(out, masks).lines())


def test_scribbled_cases_are_reported_under_their_own_name(out, tmp_path, evaluate):
    report = evaluate(out, write_dataset(tmp_path / "scribbled", positive=Annotation.SCRIBBLES).folder)
    assert (report.auroc, report.ap, report.counts.lesion_level_cases) == (1, None, 2)
    assert any("Candidate touches scribble: 1 of 2 scribbles" in line for line in report.lines())


def test_a_few_real_cases_against_all_of_picai_labels(shared, tmp_path, evaluate):
    labels, maps = shared / "data/picai_labels", tmp_path / "maps"
    maps.mkdir()
    for name in ("11373_1001396", "10000_1000000"):
        mask = sitk.ReadImage(labels / f"csPCa_lesion_delineations/human_expert/resampled/{name}.nii.gz")
        sitk.WriteImage(sitk.Cast(mask > 0, sitk.sitkFloat32), maps / f"{name}.mha", True)
    report = evaluate(maps, labels)
    assert (report.score, report.sensitivity_at_1fp, len(report.not_predicted)) == (1, 1, 1498)


def test_scoring_and_tables_do_not_import_torch():
    modules = "cspca_training.evaluation.evaluate, cspca_training.experiment.assembly"
    assert (
        subprocess.run([sys.executable, "-c", f"import sys, {modules}; sys.exit('torch' in sys.modules)"]).returncode
        == 0
    )
