"""`cspca experiment`, `tables` and `sweep`, with two-step trainings."""

import csv
import dataclasses
import math
import shutil

import pytest
from msgspec.structs import replace
from typer.testing import CliRunner

from cspca import Detector
from cspca.cli import app
from cspca.errors import InputError, ModelError
from cspca.system.storage import write_json
from cspca_training.cli.overrides import parse_settings
from cspca_training.dataset import Dataset, case_folder, write_case_arrays
from cspca_training.evaluation.metrics import Metric
from cspca_training.experiment import running
from cspca_training.experiment.findings import Tally, findings
from cspca_training.experiment.names import BOX_LABELS
from cspca_training.experiment.plan import NamedSet, plan_experiment
from cspca_training.experiment.results import ROW_METRICS, Cell, read_row, read_rows, row_path
from cspca_training.experiment.set_tables import printed, tabulate
from cspca_training.experiment.sweep import paper_grid
from cspca_training.experiment.tables import write_tables
from cspca_training.recipe import load_recipe
from scored_cohort import ELSEWHERE, write_dataset

TINY = [
    "--steps",
    2,
    "--set",
    "network.filters=[2,2,2,2]",
    "--set",
    "schedule.snapshots=1",
    "--set",
    "schedule.batch=2",
]


def cspca(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_dataset(folder / "home")
    write_dataset(folder / "away", first=11, count=3, simulated=True)
    return folder


def run(data, out, *options):
    cspca("experiment", data / "home", "--test", f"p158={data / 'away'}", "-o", out, "--no-tables", *TINY, *options)


@pytest.fixture(scope="module")
def finished(data):
    """One fold, then a second in a later call, with the models and data then left behind."""
    run(data, data / "out", "--recipe", "paper-2d-cb", "--fold", 1)
    assert read_row(data / "out/results/paper-2d-cb.json").sets["p158"].ensemble is None
    run(data, data / "out", "--recipe", "paper-2d-cb")
    shutil.copytree(data / "out/results", data / "kept/results")
    return data / "kept"


def plan(data, recipes=None, *, tests=("away",), folds=None):
    sets = [NamedSet.open(str(data / name)) for name in ("home", *tests)]
    return plan_experiment(sets[0], sets[1:], recipes=recipes, folds=folds, overrides={})


def test_each_fold_is_scored_on_its_own_cases_and_on_the_whole_test_set(finished):
    (row,) = read_rows(finished)
    assert {fold: figures.counts.cases for fold, figures in row.validation.folds.items()} == {0: 2, 1: 2}
    assert row.validation.ensemble is None
    outside = row.sets["p158"]
    assert [figures.counts.cases for figures in (*outside.folds.values(), outside.ensemble)] == [3, 3, 3]
    assert (row.steps, row.batch, outside.simulated_cases) == (2, 2, 3)


def test_a_finished_row_is_not_run_again_nor_overwritten(data, finished, monkeypatch):
    monkeypatch.delattr(running, "train")
    monkeypatch.delattr(running, "load_finder")
    before = read_rows(finished)
    run(data, finished, "--recipe", "paper-2d-cb")
    with pytest.raises(InputError, match="other recipe settings"):
        run(data, finished, "--recipe", "paper-2d-cb", "--set", "schedule.seed=1")
    assert read_rows(finished) == before


def test_a_row_from_a_release_with_fewer_recipe_fields_resumes(data, finished, tmp_path, monkeypatch):
    monkeypatch.delattr(running, "train")
    (row,) = read_rows(finished)
    write_json(row_path(tmp_path, row.name), replace(row, recipe_digest="of fewer fields"))
    run(data, tmp_path, "--recipe", "paper-2d-cb")
    assert read_rows(tmp_path)[0].sets == row.sets


def test_other_peoples_tables_are_not_replaced(data, tmp_path):
    (tmp_path / "folds.csv").write_text("mine")
    with pytest.raises(InputError, match=r"folds\.csv is no experiment's"):
        run(data, tmp_path, "--recipe", "paper-2d-cb")


def test_box_detectors_are_trained_scored_and_named_as_our_own(data, tmp_path):
    run(data, tmp_path, "--recipe", "boxes", "--set", "boxes.head_filters=8", "--set", "boxes.patch=[20,96,96]")
    rows = read_rows(tmp_path)
    write_tables(rows, tabulate(rows), tmp_path)
    text = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert all(f"| {label} | 0." in text for label in ("Retina U-Net full", "Retina U-Net weak"))
    assert [row.sets["p158"].ensemble.counts.lesions for row in rows] == [2, 2]
    assert len(list(tmp_path.glob("runs/paper-boxes-weak/oof/*_detection_map.mha"))) == 4
    with pytest.raises(ModelError, match="only a comparison"):
        Detector.load(tmp_path / "runs/paper-boxes-full/model")


def test_a_model_is_tested_at_its_own_spacing(data, tmp_path):
    run(data, tmp_path, "--recipe", "paper-2d-cb", "--fold", 0, "--set", "view.spacing=[2,2,3]")
    assert read_rows(tmp_path)[0].sets["p158"].folds[0].counts.cases == 3


def test_a_finished_row_is_not_kept_once_a_mask_is_corrected(data, finished, tmp_path):
    home = Dataset.open(shutil.copytree(data / "home", tmp_path / "home"))
    shutil.copytree(data / "away", tmp_path / "away")
    case = home.cases[0]
    truth = dataclasses.replace(home.truth(case), lesion=ELSEWHERE)
    write_case_arrays(case_folder(home.folder, case.name), home.exam(case), home.labels(case), truth)
    with pytest.raises(InputError, match="other exams or labels"):
        run(tmp_path, finished, "--recipe", "paper-2d-cb")


def test_tables_and_figures_need_only_the_results(finished):
    cspca("tables", finished)
    text = (finished / "tables.md").read_text(encoding="utf-8")
    assert "## p158 (simulated): outside test set" in text
    assert "## home: cross-validation" in text
    assert "0.726 ± 0.028 (0.781)" in text
    assert sorted(path.name for path in finished.glob("*.png")) == [f"figure-{number}.png" for number in (1, 2, 3, 9)]


def test_entries_are_the_mean_and_spread_over_folds_with_the_ensemble_in_brackets(finished, tmp_path):
    (row,) = read_rows(finished)
    outside = row.sets["p158"]
    first, second, ensemble = (
        replace(outside.ensemble, metrics=dict.fromkeys(ROW_METRICS, value)) for value in (0.25, 0.75, 0.875)
    )
    undefined = replace(first, metrics=dict.fromkeys(ROW_METRICS))
    outside = replace(outside, folds={0: first, 1: second, 2: undefined}, ensemble=ensemble)
    rows = [
        replace(row, sets=row.sets | {"p158": outside}),
        replace(row, name="scribbles-erosion-10"),
        replace(row, name="reference-p158", training_set="p158", sets={"p158": replace(outside, ensemble=None)}),
    ]

    write_tables(rows, tabulate(rows), tmp_path)

    text = (tmp_path / "tables.md").read_text(encoding="utf-8")
    assert "| 2D CE + IT + CB | 0.500 ± 0.354† (0.875) | 0.542 ± 0.059 (0.635) |" in text
    assert "| Random valid | 0.500 ± 0.354† (0.875) |" in text
    assert "| Reference | 0.500 ± 0.354† | 0.643 |" in text
    assert "| Ensembles help out of domain | 3 of 3 |" in text
    with (tmp_path / "tables.csv").open() as file:
        cells = {(line["set"], line["row"], line["metric"]): line for line in csv.DictReader(file)}
    cell = cells["p158", "paper-2d-cb", "ap"]
    assert [cell[name] for name in ("folds", "mean", "paper_mean", "simulated")] == ["2", "0.5", "0.388", "True"]


def test_rows_scored_on_different_data_are_not_put_in_one_table(finished):
    (row,) = read_rows(finished)
    other = replace(row, name="paper-2d-it", sets=row.sets | {"p158": replace(row.sets["p158"], digest="other")})
    with pytest.raises(InputError, match="different versions of p158"):
        tabulate([row, other])


def test_the_default_is_the_papers_whole_experiment(data):
    rows = {row.name: row for row in plan(data)}
    assert set(rows) == {*printed()["private"], *BOX_LABELS, "reference-away"} - {"scribbles-random-valid", "reference"}
    assert {row.recipe.schedule.epochs for row in rows.values()} == {200}
    assert rows["scribbles-erosion-14"].recipe.scribbles == "erosion-14"
    reference = rows["reference-away"]
    assert (reference.recipe.name, reference.training.name, reference.tests) == ("paper-3d-supervised", "away", ())


def test_faulty_plans_are_refused_before_training(data):
    with pytest.raises(InputError, match="no outside test set: 4 of its patients"):
        plan(data, tests=["home"])
    with pytest.raises(InputError, match="Two data sets are named away"):
        plan(data, tests=["away", "away"])
    with pytest.raises(InputError, match="has no fold 7"):
        plan(data, folds=[7])
    with pytest.raises(InputError, match="add --test"):
        plan(data, ["reference"], tests=[])


def test_a_renamed_training_exam_is_no_outside_test(data):
    home = NamedSet.open(str(data / "home"))
    renamed = Dataset(data / "copy", (replace(home.dataset.cases[0], name="new", patient="new"),))
    with pytest.raises(InputError, match="under other names"):
        plan_experiment(home, [NamedSet("copy", renamed)], recipes=None, folds=None, overrides={})


def test_findings_count_configurations_as_the_paper_does():
    assert findings(list(printed().values()))["CB beats IT"] == Tally(better=21, equal=0, worse=9)
    grid = {
        "paper-2d-cb": {Metric.AP: Cell(mean=0.5, ensemble=0.5)},
        "paper-2d-partial-ce": {Metric.AP: Cell(mean=0.25, ensemble=0.75)},
    }
    assert list(map(str, findings([grid]).values())) == ["1 of 2", "not run", "1 of 2 (1 tied)"]


def test_settings_are_toml_or_bare_words():
    settings = ["a.b=1e-4", "c = [1, 2]", "scribbles=erosion-10", "d=true"]
    assert parse_settings(settings) == {"a.b": 1e-4, "c": [1, 2], "scribbles": "erosion-10", "d": True}
    with pytest.raises(InputError, match="FIELD=VALUE"):
        parse_settings(["schedule.steps"])


@pytest.mark.parametrize(
    ("name", "points"),
    [("2d-supervised", 20), ("3d-partial-ce", 20), ("2d-it", 80), ("3d-it", 100), ("2d-cb", 12), ("3d-cb", 40)],
)
def test_the_papers_grid_holds_each_recipes_own_values(name, points):
    recipe = load_recipe(f"paper-{name}")
    grid = paper_grid(recipe)
    assert math.prod(map(len, grid.values())) == points
    for field, values in grid.items():
        assert recipe in [load_recipe(recipe.name, {field: value}) for value in values]


def test_a_sweep_ranks_its_points_on_the_first_fold(data, tmp_path):
    vary = ["--vary", "loss.lesion_bounds=[[5,100],[10,600]]"]
    command = ["sweep", data / "home", "-o", tmp_path, "--recipe", "paper-2d-cb", *vary, *TINY]
    cspca(*command)
    for row in read_rows(tmp_path):  # two steps teach nothing, so give the points scores to be ranked by
        row.validation.folds[0].metrics[Metric.SCORE] = row.overrides["loss.lesion_bounds"][1] / 1000
        write_json(row_path(tmp_path, row.name), row)
    cspca(*command)
    with (tmp_path / "sweep.csv").open() as file:
        lines = list(csv.DictReader(file))
    assert [line["loss.lesion_bounds"] for line in lines] == ["[10,600]", "[5,100]"]
    assert [list(row.validation.folds) for row in read_rows(tmp_path)] == [[0], [0]]
    with pytest.raises(InputError, match="needs a list of values"):
        cspca("sweep", data / "home", "-o", tmp_path, "--vary", "schedule.seed=1")
