"""Evaluating and calibrating against a sheet of biopsy results, checked with scikit-learn."""

import json
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from scipy.stats import norm
from sklearn.metrics import confusion_matrix, roc_auc_score
from typer.testing import CliRunner

from cspca.challenge.reference import read_reference
from cspca.cli import app
from cspca.errors import CspcaError, InputError
from cspca.model.calibration import LikelihoodKind
from cspca.model.manifest import STARTER_MODEL, read_manifest
from cspca_training.evaluation.calibrate import calibrate
from cspca_training.evaluation.evaluate import evaluate
from cspca_training.train.threshold import fit_threshold
from scored_cohort import manifest, write_results

COUNT = 80
RANDOM = np.random.default_rng(3)
NAMES = [f"{number:03}" for number in range(COUNT)]
ISUP = RANDOM.choice(6, COUNT, p=[0.35, 0.15, 0.2, 0.1, 0.1, 0.1])
POSITIVE = ISUP >= 2
SCORES = np.round(RANDOM.beta(1 + 2 * POSITIVE, 3 - POSITIVE), 3)
PIRADS = np.clip(np.rint(RANDOM.normal(2.6 + 1.3 * POSITIVE)), 1, 5).astype(int)
PSA = np.round(RANDOM.lognormal(1.8 + 0.4 * POSITIVE, 0.4), 1)
VOLUME = RANDOM.integers(30, 90, COUNT)
WITH_PIRADS = np.arange(COUNT) % 7 > 0


def write_sheet(path, header, rows):
    path.write_text("\n".join([header, *rows]) + "\n", encoding="utf-8")
    return path


@pytest.fixture(scope="module")
def german_sheet(tmp_path_factory):
    """As a German Excel saves it: Windows-1252, semicolons, decimal commas, and empty rows at the end."""
    rows = ["Case;Bemerkung;ISUP;PI-RADS;PSA (ng/ml);Prostate volume (ml)"]
    for name, isup, pirads, known, psa, volume in zip(NAMES, ISUP, PIRADS, WITH_PIRADS, PSA, VOLUME, strict=True):
        rows.append(f"{name};Größe geprüft;{isup};{pirads if known else ''};{str(psa).replace('.', ',')};{volume}")
    path = tmp_path_factory.mktemp("sheet") / "biopsy.csv"
    path.write_bytes("\r\n".join([*rows, "Müller-7;;2;4;5,5;40", ";;;;;", ""]).encode("cp1252"))
    return path


@pytest.fixture(scope="module")
def validated(german_sheet):
    """The folder that holds the sheet, `results` and `validation`, and what the command printed."""
    folder = german_sheet.parent
    scores = dict(zip(NAMES, SCORES.tolist(), strict=True)) | {"<b>no row #1": 0.5}
    write_results(folder / "results", scores, model=manifest(threshold=0.4))
    arguments = ["evaluate", folder / "results", "--truth", german_sheet, "-o", folder / "validation"]
    result = CliRunner().invoke(app, [*map(str, arguments), "--bootstrap", "50"], catch_exceptions=False)
    assert result.exit_code == 0
    return folder, result.output


def test_a_german_sheet_gives_scikit_learns_figures(validated):
    metrics = json.loads((validated[0] / "validation/metrics.json").read_text(encoding="utf-8"))
    everyone = np.ones(COUNT, dtype=bool)
    predictors = {
        "top_score": (SCORES, everyone),
        "likelihood": (SCORES, everyone),
        "pirads": (PIRADS, WITH_PIRADS),
        "psa_density": (PSA / VOLUME, everyone),
    }
    assert metrics["auroc"] == pytest.approx(roc_auc_score(POSITIVE, SCORES))
    assert metrics["intervals"]["auroc"]["low"] < metrics["auroc"] < metrics["intervals"]["auroc"]["high"]
    assert (metrics["ap"], metrics["fp_per_patient"]) == (None, None)
    for name in ("pirads", "psa_density"):
        values, known = predictors[name]
        found = metrics["comparators"][name]
        expected = [roc_auc_score(POSITIVE[known], each[known]) for each in (values, SCORES)]
        assert [found["auroc"], found["model_auroc"]] == pytest.approx(expected)
    assert {point["predictor"] for point in metrics["operating_points"]} == set(predictors)
    for point in metrics["operating_points"]:
        values, known = predictors[point["predictor"]]
        tn, fp, fn, tp = confusion_matrix(POSITIVE[known], values[known] >= point["threshold"]).ravel()
        rates = [point[rate] for rate in ("sensitivity", "specificity", "ppv", "npv")]
        assert rates == pytest.approx([tp / (tp + fn), tn / (tn + fp), tp / (tp + fp), tn / (tn + fn)])
        assert (point["biopsies_avoided"], point["cancers_missed"]) == (tn + fn, fn)
        assert point["sensitivity"] >= (point["aimed_sensitivity"] or 0)
        z, n = norm.ppf(0.975), tp + fn
        wilson_low = (tp + z**2 / 2 - z * np.sqrt(tp * fn / n + z**2 / 4)) / (n + z**2)
        assert point["intervals"]["sensitivity"]["low"] == pytest.approx(wilson_low)
    assert metrics["missed"] == [name for name, missed in zip(NAMES, POSITIVE & (SCORES < 0.4), strict=True) if missed]


def test_rows_and_exams_with_no_partner_are_counted_and_named(validated):
    folder, output = validated
    assert "1 case (<b>no row #1)" in output
    assert "Müller-7 (line 82)" in output
    assert "Müller" not in (folder / "validation/validation.html").read_text(encoding="utf-8")


def test_no_written_file_holds_the_id_of_a_row_without_an_exam(few, tmp_path):
    sheet = write_sheet(tmp_path / "biopsy.csv", "case,patient_id,isup", ["a,,2", "b,,0", ",MRN4711,3"])
    assert "MRN4711 (line 4)" in str(evaluate(few, sheet, tmp_path / "out", against=few, rounds=0))
    assert not [path.name for path in (tmp_path / "out").iterdir() if b"MRN4711" in path.read_bytes()]
    assert list(json.loads((tmp_path / "out/metrics.json").read_bytes())["unmatched_rows"]) == ["4"]


@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_the_page_shows_its_plots_and_leads_to_the_missed_cases(validated):
    from playwright.sync_api import sync_playwright

    missed = json.loads((validated[0] / "validation/metrics.json").read_text(encoding="utf-8"))["missed"]
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto((validated[0] / "validation/validation.html").as_uri())
        assert page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth > 0)") == [True, True]
        assert page.locator("#left-out td").first.inner_text() == "<b>no row #1"
        assert page.locator("#missed a").all_inner_texts() == missed
        page.locator("#missed a").first.click()
        assert page.inner_text("body") == missed[0]


@pytest.fixture
def few(tmp_path):
    return write_results(tmp_path / "results", {"a": 0.9, "b": 0.2, "c": 0.4})


@pytest.mark.parametrize(
    ("column", "positives", "negatives"),
    [
        ("csPCa", ["YES", "ja", "1"], ["no", "FALSCH"]),
        ("ISUP grade", ["2", "5.0", "GG 3", '"1,2"', '"3,0"'], ["0", "1", "benign", '"1,N/A"']),
        ("Gleason", ["3+4", "4 + 3 = 7", "7a", "7 (3+4)", "10", '"3+3,4+4"'], ["3+3", "6", "0+0", "benigne", "3+2"]),
    ],
)
def test_the_ways_to_write_a_result(column, positives, negatives, few, tmp_path):
    for cells, expected in ((positives, 1), (negatives, 0)):
        for cell in cells:
            sheet = write_sheet(tmp_path / "biopsy.csv", f"case,{column}", [f"a,{cell}"])
            assert evaluate(few, sheet).counts.positive_cases == expected, cell


def test_columns_that_agree_or_hold_free_text_leave_the_result_as_it_is(few, tmp_path):
    rows = ["a,yes,2,3+4", "b,no,,ASAP", "c,,3,see report"]
    counts = evaluate(few, write_sheet(tmp_path / "biopsy.csv", "case,cspca,isup,gleason", rows)).counts
    assert (counts.cases, counts.positive_cases) == (3, 2)


@pytest.mark.parametrize(
    ("header", "row", "cause"),
    [
        ("case,isup", "a,7", "line 2: the ISUP grade '7'"),
        ("case,gleason", "a,4", "line 2: the Gleason score '4'"),
        ("case,gleason", "a,03. Apr", "line 2: the Gleason score"),
        ("case,cspca", "a,maybe", "line 2: the diagnosis 'maybe'"),
        ("case,cspca,isup", "a,no,3", "line 2: its ISUP says that there is csPCa and its csPCa that there is none"),
        ("case,cspca,gleason", "a,yes,3+3", "line 2: its csPCa says .* and its Gleason that"),
        ("case,isup,gleason", "a,1,4+3", "line 2: its Gleason says .* and its ISUP that"),
        ("case,result", "a,yes", "no column named csPCa, ISUP or Gleason"),
        ("case,isup", "z,2", "No row of .* names a case"),
    ],
)
def test_a_sheet_that_is_not_understood_is_refused(header, row, cause, few, tmp_path):
    with pytest.raises(InputError, match=cause):
        evaluate(few, write_sheet(tmp_path / "biopsy.csv", header, [row]))


def test_too_few_cases_get_no_interval_and_a_blank_is_not_benign(few, tmp_path):
    report = evaluate(
        few, write_sheet(tmp_path / "biopsy.csv", "case,isup,psa", ["a,0,5", "a,3,5", "b,1,>100", "c,,4"])
    )
    assert (report.auroc, report.counts.cases, list(report.unlabelled)) == (1, 2, ["c"])
    assert not report.intervals
    assert not any(point.intervals for point in report.operating_points)
    assert "taken as csPCa in 1 case: a" in str(report)
    assert "PSA density leave out b" in str(report)


def test_a_threshold_that_was_fitted_to_nothing_is_no_operating_point(tmp_path):
    model = replace(manifest(), threshold=fit_threshold([], sensitivity=0.9))
    results = write_results(tmp_path / "results", {"a": 0.9, "b": 0.2}, model=model)
    report = evaluate(results, write_sheet(tmp_path / "biopsy.csv", "case,isup", ["a,2", "b,0"]))
    assert [point.predictor for point in report.operating_points] == ["likelihood"]


def test_an_exam_with_no_likelihood_is_left_out_and_named(tmp_path):
    results = write_results(tmp_path / "results", {"a": 0.1, "b": 0.0, "c": None})
    report = evaluate(results, write_sheet(tmp_path / "biopsy.csv", "case,isup", ["a,2", "b,0", "c,4"]))
    assert (report.auroc, report.counts.cases, report.undetermined) == (1, 2, ["c"])
    assert "1 of them with csPCa: 1 case (c)" in str(report)


@pytest.mark.parametrize(("column", "ids"), [("Patient ID", ["007", "008"]), ("Accession number", ["A1", "A2"])])
def test_dicom_cases_are_joined_through_the_lookup_table(column, ids, few, tmp_path):
    lookup = ["a,007,A1,1.1,x", "b,008,A2,1.2,y", "c,009,A3,1.3,z"]
    write_sheet(few / "lookup.csv", "case,patient_id,accession_number,study_uid,source_path", lookup)
    report = evaluate(few, write_sheet(tmp_path / "biopsy.csv", f"{column},isup", [f"{ids[0]},2", f"{ids[1]},0"]))
    assert (report.auroc, list(report.unlabelled)) == (1, ["c"])


def test_picais_marksheet_works_as_it_is(shared, tmp_path):
    results = write_results(tmp_path, {"11373_1001396": 0.8, "10000_1000000": 0.1, "10001_1000001": 0.2})
    report = evaluate(results, shared / "data/picai_labels/clinical_information/marksheet.csv")
    assert (report.auroc, report.counts.positive_cases, len(report.unmatched_rows)) == (1, 1, 1497)
    assert [comparator.cases for comparator in report.comparators.values()] == [3, 3]


def starter_results(folder, scores=SCORES):
    return write_results(folder, dict(zip(NAMES, scores.tolist(), strict=True)), model=read_manifest(STARTER_MODEL))


def test_calibration_writes_the_same_networks_with_the_sites_numbers(german_sheet, tmp_path):
    site = calibrate(str(starter_results(tmp_path / "results")), str(german_sheet), str(tmp_path / "site"))
    model, starter = read_manifest(tmp_path / "site"), read_manifest(STARTER_MODEL)
    likelihoods = [model.calibration.likelihood(score, None) for score in SCORES]
    assert (model.members, model.calibration.kind) == (starter.members, LikelihoodKind.PROBABILITY)
    assert np.mean(likelihoods) == pytest.approx(POSITIVE.mean(), abs=0.01)
    assert 0.9 <= np.mean(SCORES[POSITIVE] >= model.threshold.score) < 0.9 + 1 / POSITIVE.sum()
    assert (model.threshold.evidence.positives, model.threshold.evidence.detected) == site.operating_point.rates[
        "sensitivity"
    ][::-1]
    cross_validated = {case.name: case.likelihood for case in site.after.cases}
    assert 0.002 < np.abs([cross_validated[name] for name in NAMES] - np.array(likelihoods)).mean() < 0.1
    assert 0 < read_reference(tmp_path / "site").likelihood < 1
    assert "cross-validated" in str(site)
    with pytest.raises(CspcaError, match="new or empty folder"):
        calibrate(tmp_path / "results", german_sheet, tmp_path / "site")


def test_calibration_refuses_what_would_mislead(german_sheet, validated, tmp_path):
    results, site = starter_results(tmp_path / "results"), tmp_path / "site"
    short = write_sheet(tmp_path / "short.csv", "case,isup", map("{},{}".format, NAMES[:40], ISUP))
    with pytest.raises(InputError, match="needs 30 of each"):
        calibrate(results, short, site)
    with pytest.raises(InputError, match="needs a table of biopsy results"):
        calibrate(results, tmp_path, site)
    with pytest.raises(InputError, match=r"write 0\.9 for 90 %"):
        calibrate(results, german_sheet, site, sensitivity=90)
    with pytest.raises(InputError, match="name its folder with --model"):
        calibrate(validated[0] / "results", german_sheet, site)
    with pytest.raises(InputError, match="higher scores do not mean more"):
        calibrate(starter_results(tmp_path / "upside-down", 1 - SCORES), german_sheet, site)
    assert not site.exists()
