"""The map, the mask, `result.json` and the tables."""

import csv
import json
import subprocess
import sys
from dataclasses import replace

import msgspec
import numpy as np
import pytest
import SimpleITK as sitk

from cspca.errors import CspcaError
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry
from cspca.readers.cases import Identity
from cspca.writers.folder import write_case, write_predictions
from cspca.writers.lookup import read_lookup, write_lookup
from cspca.writers.result import read_result
from cspca.writers.table import write_table
from findings import LEFT_BEHIND, OBLIQUE, negative, without_gland


def rows(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture(scope="module")
def out(prediction, tmp_path_factory):
    out = tmp_path_factory.mktemp("out")
    cases = {"clear": negative(prediction), "blank": without_gland(prediction), "suspect": prediction}
    write_predictions(out, cases.items(), manifest={"name": "made-up"})
    return out


def test_volumes_read_back_exactly(prediction, tmp_path):
    write_case(str(tmp_path / "é 100%d"), prediction, probabilities=True)
    for name, expected in (
        ("cspca_detection_map.mha", prediction.detection_map()),
        ("gland_mask.mha", prediction.gland_mask()),
        ("lesion_probability.mha", prediction.probabilities()),
    ):
        image = sitk.ReadImage(tmp_path / "é 100%d" / name)
        assert Geometry.of(image) == OBLIQUE
        assert image.GetPixelID() == expected.GetPixelID()
        assert np.array_equal(sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(expected))


def test_a_volume_that_is_cut_short_anywhere_is_reported_and_not_left(tmp_path):
    """A limit on file size stands in for a full disk."""
    code = """if True:
        import errno, pathlib, resource, sys, SimpleITK as sitk
        from cspca.writers.maps import write_volume
        image, path = sitk.Image(64, 64, 20, sitk.sitkFloat32), pathlib.Path(sys.argv[1])
        image[10:20, 10:20, 3:5] = 0.5
        write_volume(image, path)
        size = path.stat().st_size
        path.unlink()
        for limit in (0, 100, 400, size // 2, size - 20, size - 1):
            resource.setrlimit(resource.RLIMIT_FSIZE, (limit, size))
            try:
                write_volume(image, path)
            except OSError as error:
                print(errno.errorcode[error.errno])
    """
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "map.mha"], capture_output=True, text=True)
    assert (done.stdout.split(), list(tmp_path.iterdir())) == (["ENOSPC"] * 6, [])


def test_a_saved_case_replaces_only_an_earlier_result_of_its_own_exam(prediction, tmp_path):
    prediction = replace(prediction, exam=None)
    write_case(tmp_path, prediction, probabilities=True)
    result = write_case(tmp_path, prediction)
    assert sorted(file.name for file in tmp_path.iterdir()) == [*result.files, "result.json"]
    with pytest.raises(CspcaError, match="another exam's"):
        write_case(tmp_path, replace(prediction, findings=replace(prediction.findings, voxel_hash="other")))
    (tmp_path / "lesion_probability.mha").write_text("mine")
    with pytest.raises(CspcaError, match="no part of a result"):
        write_case(tmp_path, prediction, probabilities=True)
    assert read_result(tmp_path / "result.json") == result


def test_a_case_is_saved_under_the_home_folder(prediction, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    write_case("~/exam", replace(prediction, exam=None))
    assert read_result(tmp_path / "home/exam/result.json").case == "exam"


def test_result_gives_the_true_measurements(out):
    result = json.loads((out / "suspect/result.json").read_text())
    top = result["lesions"][0]
    assert (result["likelihood"], top["score"], top["side"], top["disagreement"]) == (0.71, 0.8125, "left", 0.05)
    assert top["position_mm"] == pytest.approx(OBLIQUE.centre + LEFT_BEHIND, abs=0.7)
    assert top["volume_ml"] == pytest.approx(4 / 3 * np.pi * 0.6**3, rel=0.15)
    assert top["longest_diameter_mm"] == pytest.approx(12, abs=1)
    assert top["mean_adc"] == pytest.approx(700, abs=120)
    assert result["gland_volume_ml"] == pytest.approx(4 / 3 * np.pi * 2.1**3, rel=0.05)
    assert result["model"]["real_exams"] == 7
    assert sorted([*result["files"], "result.json"]) == sorted(file.name for file in (out / "suspect").iterdir())


def test_summary_is_sorted_and_never_shows_a_missing_gland_as_negative(out):
    suspect, clear, blank = rows(out / "summary.csv")
    assert [row["case"] for row in (suspect, clear, blank)] == ["suspect", "clear", "blank"]
    assert (suspect["answer"], clear["answer"]) == ("2 suspicious lesions", "No candidate reaches the threshold")
    numbers = ("likelihood", "top_score", "top_axial_diameter_mm", "top_volume_ml", "gland_volume_ml", "lesions")
    assert [suspect[name] for name in numbers] == ["0.71", "0.81", "12", "0.9", "39", "2"]
    assert [blank[name] for name in (*numbers, "suspicious_lesions")] == [""] * 7
    assert (blank["answer"], blank["flags"]) == ("No result", Flag.NO_GLAND)
    assert json.loads((out / "blank/result.json").read_text())["likelihood"] is None


def test_an_undetermined_result_of_format_1_loses_its_made_up_likelihood(out, tmp_path):
    fields = json.loads((out / "blank/result.json").read_text()) | {"format_version": 1, "likelihood": 0.5}
    (tmp_path / "result.json").write_text(json.dumps(fields))
    assert read_result(str(tmp_path / "result.json")).likelihood is None


def test_a_result_is_read_without_the_heavy_libraries(out):
    code = (
        "import sys, pathlib; from cspca.writers.result import read_result;"
        "print(read_result(pathlib.Path(sys.argv[1])).likelihood, {'torch', 'SimpleITK'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code, out / "suspect/result.json"]) == b"0.71 set()\n"


def test_a_result_from_a_later_release_is_refused(tmp_path):
    (tmp_path / "result.json").write_text('{"format_version": 99}')
    with pytest.raises(CspcaError, match="upgrade cspca"):
        read_result(tmp_path / "result.json")


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    cells = ["=1+1", "+1", "-1", "@A1", "\t=1", 'a,"b"\n', -1.5]
    write_table(tmp_path / "table.csv", ["cell"], [{"cell": cell} for cell in cells])
    expected = ["'=1+1", "'+1", "'-1", "'@A1", "'\t=1", 'a,"b"\n', "-1.5"]
    assert [row["cell"] for row in rows(tmp_path / "table.csv")] == expected


def test_the_lookup_reads_back_also_from_format_1_and_from_a_spreadsheet(tmp_path):
    path = tmp_path / "lookup.csv"
    identity = Identity(patient_id="=1", accession_number="007", study_uid="1.2", path="Müller/x")
    write_lookup({"a": msgspec.structs.replace(identity, study_date="2024-02-29", patient_name="Doe")}, path)
    assert list(rows(path)[0].values()) == ["a", "'=1", "007", "1.2", "Müller/x", "2024-02-29"]
    assert read_lookup(path) == {"a": msgspec.structs.replace(identity, study_date="2024-02-29")}
    path.write_text("case;patient_id;accession_number;study_uid;source_path\na;'=1;007;1.2;Müller/x\n", "cp1252")
    assert read_lookup(path) == {"a": identity}
