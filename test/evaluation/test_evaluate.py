"""`cspca evaluate`, from folders to `metrics.json`."""

import csv
import dataclasses
import json
import shutil
import subprocess
import sys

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
from cspca.system.storage import write_json
from cspca.writers.folder import write_predictions
from cspca.writers.summary import Entry, Status, write_summary
from cspca_training.dataset import Annotation
from cspca_training.evaluation.evaluate import evaluate
from cspca_training.evaluation.metrics import GLAND_METRICS, Metric
from cspca_training.evaluation.output import check_output
from cspca_training.evaluation.scoring import score_predictions
from scored_cohort import ELSEWHERE, GLAND, GRID, LESION, cuboid, manifest, prediction, write_dataset
from scribble_builder import write_segmentation

# The likelihoods rank the cases perfectly, and the maps' maxima do not.
PREDICTIONS = {
    "1_1": prediction("1_1", 0.8, {LESION: 0.6}),
    "2_2": prediction("2_2", 0.2, {ELSEWHERE: 0.9}),
    "3_3": prediction("3_3", 0.7, {ELSEWHERE: 0.3}),
    "4_4": prediction("4_4", 0.1, {}, gland=cuboid((1, 30, 30), (2, 44, 44))),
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


def write_made_by(model, out, *, manifest_there=None):
    predictions = [(name, dataclasses.replace(each, model=model.identity())) for name, each in PREDICTIONS.items()]
    write_predictions(out, predictions, manifest_there or model)
    return out


def invoke(*arguments):
    return CliRunner().invoke(app, ["evaluate", *map(str, arguments), "--bootstrap", "20"], catch_exceptions=False)


def test_the_command_scores_the_reported_likelihood_and_compares_models(out, maps, dataset, tmp_path):
    sitk.WriteImage(to_image(0.5 * LESION.dense(GRID.shape), GRID), maps / "3_3_detection_map.nii.gz")

    result = invoke(out, "--truth", dataset.folder, "--against", maps, "-o", tmp_path / "scores")

    metrics = json.loads((tmp_path / "scores/metrics.json").read_text())
    assert result.exit_code == 0
    assert "1 of 2 lesions" in result.output
    assert [metrics[metric] for metric in list(Metric)[:7]] == pytest.approx([1, 0.25, 0.625, 0.5, 0.5, 0.5, 0.875])
    assert (metrics["gland_hausdorff_mm"], metrics["intervals"]) == (12 / 4, {})
    assert metrics["comparison"]["differences"]["auroc"]["value"] == 0.5
    assert (metrics["comparison"]["more_hits"], metrics["comparison"]["fewer_hits"]) == ([], ["3_3"])
    with (tmp_path / "scores/case_scores.csv").open() as file:
        assert [row["hits"] + row["other_hits"] for row in csv.DictReader(file)] == ["11", "00", "01", "00"]
    assert {path.name for path in (tmp_path / "scores").glob("*.png")} == {
        "froc.png",
        "pr.png",
        "roc.png",
        "calibration.png",
    }


def test_memory_and_disk_give_the_same_figures(out, dataset):
    scores = score_predictions((case, dataset.truth(case), PREDICTIONS[case.name]) for case in dataset.cases)
    report = evaluate(out, dataset.folder)
    assert [getattr(report, metric) for metric in Metric] == [scores[metric] for metric in Metric]


def test_plain_maps_get_the_figures_of_evaluate_folder(maps, masks):
    theirs = import_quietly("picai_eval").evaluate_folder(maps, masks, verbose=0)
    ours = evaluate(maps, masks)
    assert (ours.auroc, ours.ap, ours.sensitivity_at_1fp) == (theirs.auroc, theirs.AP, theirs.lesion_TPR_at_FPR(1))
    assert list(ours.undefined) == list(GLAND_METRICS)


def test_a_model_compared_with_itself_shows_no_difference(out, dataset):
    report = evaluate(out, dataset.folder, against=out)
    assert {each.value for each in report.comparison.differences.values()} == {0}
    assert "there is no difference" in str(report)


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
    assert "Scored as wrong because the prediction is missing: 2 cases (1_1, 2_2)" in result.output
    assert metrics["failed"] == {"1_1": "No ADC.", "2_2": "Its files are missing."}
    assert (metrics["counts"]["cases"], metrics["counts"]["lesions"], metrics["auroc"]) == (4, 2, 0.25)


def test_cases_that_predict_was_never_given_are_listed_and_left_out(masks, tmp_path):
    write_predictions(tmp_path / "out", [("2_2", PREDICTIONS["2_2"]), ("9_9", PREDICTIONS["1_1"])], manifest())
    report = evaluate(tmp_path / "out", masks)
    assert (report.not_predicted, list(report.unlabelled)) == (["1_1", "3_3", "4_4"], ["9_9"])
    assert (report.auroc, report.ap, report.score, report.fp_per_patient) == (None, None, None, 1)
    assert report.undefined[Metric.AUROC] == "undefined: every case is negative"


def test_a_gap_in_plain_maps_is_refused_unless_it_is_meant(maps, masks, out):
    (maps / "3_3_detection_map.nii.gz").unlink()
    for folder, options in ((maps, {}), (out, {"against": maps})):
        with pytest.raises(InputError, match=r"maps has no prediction for 1 of 4 cases \(3_3\)"):
            evaluate(folder, masks, **options)
        assert evaluate(folder, masks, subset=True, **options).not_predicted == ["3_3"]


def test_two_files_for_one_case_are_refused(maps, masks):
    np.save(maps / "2_2.npy", np.zeros(GRID.shape))
    with pytest.raises(InputError, match="two predictions for 2_2"):
        evaluate(maps, masks)


def test_other_tools_layouts_give_the_same_figures(maps, masks, tmp_path):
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


def test_grand_challenge_outputs_bring_their_likelihoods(masks, tmp_path):
    for name, predicted in PREDICTIONS.items():
        (folder := tmp_path / "jobs" / name / "images/cspca-detection-map").mkdir(parents=True)
        sitk.WriteImage(predicted.detection_map(), folder / "cspca_detection_map.mha")
        (folder.parents[1] / "cspca-case-level-likelihood.json").write_text(str(predicted.likelihood))
    assert evaluate(tmp_path / "jobs", masks).auroc == 1


def test_a_cropped_map_does_not_trim_the_truth(maps, masks):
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
        (np.zeros((7, 104, 104)), None, "has no geometry, and its shape"),
    ],
)
def test_a_faulty_map_is_refused_by_name(voxels, grid, cause, maps, masks):
    (maps / "2_2_detection_map.nii.gz").unlink()
    sitk.WriteImage(to_image(voxels, grid) if grid else sitk.GetImageFromArray(voxels), maps / "2_2.mha", True)
    with pytest.raises(InputError, match=f"2_2.mha.*{cause}"):
        evaluate(maps, masks)


def test_folders_with_nothing_to_pair_are_refused(maps, masks, tmp_path):
    with pytest.raises(InputError, match="holds no predictions"):
        evaluate(tmp_path / "absent", masks)
    with pytest.raises(InputError, match="holds no labels"):
        evaluate(maps, tmp_path)
    with pytest.raises(InputError, match=r"biopsy\.csv does not exist"):
        evaluate(maps, tmp_path / "biopsy.csv")
    with pytest.raises(InputError, match="give them the same names"):
        evaluate(maps, write_dataset(tmp_path / "others", first=7, count=1).folder)


def test_exams_that_the_model_trained_on_are_left_out(dataset, tmp_path):
    model = manifest(trained_on=["1_1", "2_2"], held_out=["2_2"])
    report = evaluate(write_made_by(model, tmp_path / "out"), dataset.folder)
    assert (report.trained_on, report.counts.cases, report.counts.hits, report.not_predicted) == (["1_1"], 3, 0, [])
    assert "trained on the patients of 1 of 4 cases (1_1), so they are left out" in str(report)

    report = evaluate(write_made_by(manifest(trained_on=CASES), tmp_path / "all"), dataset.folder)
    assert "these figures do not measure it" in report.warnings[0]

    write_made_by(model, tmp_path / "out", manifest_there=replace(model, name="another"))
    assert "It is unknown whether the model was trained" in evaluate(tmp_path / "out", dataset.folder).warnings[0]


def test_a_renamed_training_exam_is_known_and_so_are_its_patients_others(masks, tmp_path):
    names = {"1_1": "P1_visit1", "2_2": "P1_visit2", "3_3": "P2_visit1"}
    model = manifest(trained_on=["1_1"])
    renamed = [(new, dataclasses.replace(PREDICTIONS[old], model=model.identity())) for old, new in names.items()]
    write_predictions(tmp_path / "out", renamed, model)
    for old, new in names.items():
        (masks / f"{old}.nii.gz").rename(masks / f"{new}.nii.gz")
    assert evaluate(tmp_path / "out", masks).trained_on == ["P1_visit1", "P1_visit2"]


def test_a_mask_with_no_geometry_is_matched_by_its_shape(maps, masks):
    expected = evaluate(maps, masks).counts
    sitk.WriteImage(sitk.GetImageFromArray(LESION.dense(GRID.shape).astype(np.uint8)), masks / "1_1.nii.gz")
    assert evaluate(maps, masks).counts == expected
    sitk.WriteImage(sitk.GetImageFromArray(np.ones((7, 104, 104), np.uint8)), masks / "1_1.nii.gz")
    with pytest.raises(InputError, match=r"1_1.nii.gz has no geometry"):
        evaluate(maps, masks)


def test_anatomy_in_a_mask_is_never_taken_for_a_lesion(maps, masks):
    expected = evaluate(maps, masks).counts
    labels = np.where(LESION.dense(GRID.shape), 2, GLAND.dense(GRID.shape)).astype(np.uint8)
    for name in ("1_1", "3_3"):
        sitk.WriteImage(to_image(labels, GRID), masks / f"{name}.nii.gz")
    with pytest.raises(InputError, match="--map 1=gland"):
        evaluate(maps, masks)
    assert evaluate(maps, masks, label_map=["1=gland", "2=lesion"]).counts == expected


def test_an_exam_with_no_likelihood_counts_as_on_grand_challenge(dataset, tmp_path):
    predictions = PREDICTIONS | {"2_2": prediction("2_2", None, {}), "3_3": prediction("3_3", 0.4, {})}
    write_predictions(tmp_path / "out", predictions.items(), manifest())
    report = evaluate(tmp_path / "out", dataset.folder)
    assert (report.auroc, report.undetermined) == (1, ["2_2"])
    assert "given the prevalence of 0.28 as on Grand Challenge: 1 case (2_2)" in str(report)


def test_an_out_of_date_result_is_not_scored_as_this_runs(out, dataset):
    entries = [Entry("1_1", Status.OUTDATED, error="No memory."), *(Entry(name, Status.DONE) for name in CASES[1:])]
    write_summary(entries, out / "summary.csv")
    report = evaluate(out, dataset.folder)
    assert (report.failed, report.counts.hits) == ({"1_1": "No memory."}, 0)


@pytest.mark.parametrize("annotation", [Annotation.POSITIVE, Annotation.MODEL_SCRIBBLES])
def test_exams_known_only_to_be_positive_count_for_auroc_alone(annotation, out, tmp_path):
    report = evaluate(out, write_dataset(tmp_path / "positives", positive=annotation).folder)
    assert (report.auroc, report.ap, report.candidate_touches_scribble) == (1, None, None)
    assert (report.counts.lesion_level_cases, report.counts.false_positives) == (2, 1)


@pytest.mark.parametrize("name", ["metrics.json", "roc.png", "case_scores.csv", "validation.html"])
def test_somebody_elses_files_are_never_replaced(name, maps, masks, tmp_path):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / name).write_text('{"auroc": 0.9}')
    with pytest.raises(InputError, match=f"{name} is not .* would be replaced"):
        evaluate(maps, masks, tmp_path / "theirs")
    assert {path.name: path.read_text() for path in (tmp_path / "theirs").iterdir()} == {name: '{"auroc": 0.9}'}


def test_an_evaluation_replaces_its_own_files_until_somebody_edits_one(maps, masks, tmp_path):
    scores = tmp_path / "scores"
    write_json(scores / "metrics.json", {"format_version": 1, "predictions": "", "truth": "", "not_predicted": []})
    (scores / "roc.png").write_text("from the first release")
    evaluate(str(maps), str(masks), str(scores))
    check_output(scores)
    (scores / "case_scores.csv").write_text("my notes")
    with pytest.raises(InputError, match=r"case_scores\.csv is not as"):
        evaluate(maps, masks, scores)
    assert (scores / "case_scores.csv").read_text() == "my notes"


def test_a_cropped_slicer_segmentation_is_a_mask(maps, masks):
    expected = evaluate(maps, masks).counts
    (masks / "1_1.nii.gz").unlink()
    write_segmentation(masks / "1_1.seg.nrrd", {"lesion": LESION.dense(GRID.shape)}, GRID, layered=False)
    assert evaluate(maps, masks).counts == expected


@pytest.mark.parametrize("chosen_by_score", [False, True])
def test_it_speaks_of_flattery_only_where_checkpoints_competed(chosen_by_score, dataset, tmp_path):
    model = manifest(trained_on=CASES, held_out=CASES)
    model = replace(model, members=(replace(model.members[0], chosen_by_score=chosen_by_score),))
    assert ("checkpoints" in str(evaluate(write_made_by(model, tmp_path / "out"), dataset.folder))) is chosen_by_score


def test_a_comparison_says_when_only_one_model_had_psa_density(out, dataset, tmp_path):
    with_psa = PREDICTIONS | {"1_1": dataclasses.replace(PREDICTIONS["1_1"], psa_density=0.2)}
    write_predictions(tmp_path / "psa", with_psa.items(), manifest())
    assert evaluate(out, dataset.folder, against=out).comparison.warnings == []
    assert "PSA density in 1 case (1_1)" in list(evaluate(out, dataset.folder, against=tmp_path / "psa").lines())[-1]


def test_it_says_when_cases_are_simulated(out, masks, tmp_path):
    assert evaluate(out, masks).simulated_cases == 0
    assert evaluate(out, write_dataset(tmp_path / "painted", simulated=True).folder).simulated_cases == 4
    (masks.parent / "simulation.json").write_text("{}")
    assert any("4 of 4 cases are simulated" in line for line in evaluate(out, masks).lines())


def test_scribbled_cases_are_reported_under_their_own_name(out, tmp_path):
    report = evaluate(out, write_dataset(tmp_path / "scribbled", positive=Annotation.SCRIBBLES).folder)
    assert (report.auroc, report.ap, report.counts.lesion_level_cases) == (1, None, 2)
    assert list(report.lines())[1].split() == [
        "Scribbles",
        "found",
        "at",
        "1",
        "FP",
        "0.500",
        "1",
        "of",
        "2",
        "scribbles",
        "in",
        "2",
        "cases",
    ]


def test_a_few_real_cases_against_all_of_picai_labels(shared, tmp_path):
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
