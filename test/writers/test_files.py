"""The map, the mask, `result.json` and the tables."""

import csv
import json
import subprocess
import sys
import zlib

import numpy as np
import pytest
import SimpleITK as sitk

from cspca.errors import CspcaError
from cspca.imaging.flags import Flag
from cspca.imaging.geometry import Geometry
from cspca.readers.cases import Identity
from cspca.writers.folder import write_predictions
from cspca.writers.lookup import write_lookup
from cspca.writers.maps import write_detection_map, write_gland_mask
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


@pytest.mark.parametrize("change", [lambda prediction: prediction, negative, without_gland])
def test_volumes_read_back_exactly(prediction, change, tmp_path):
    prediction = change(prediction)
    for write, expected in (
        (write_detection_map, prediction.detection_map()),
        (write_gland_mask, prediction.gland_mask()),
    ):
        write(prediction, tmp_path / "é.mha")
        image = sitk.ReadImage(tmp_path / "é.mha")
        assert Geometry.of(image) == OBLIQUE
        assert image.GetPixelID() == expected.GetPixelID()
        assert np.array_equal(sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(expected))


def test_the_compressed_stream_passes_its_own_checksum(prediction, tmp_path):
    write_detection_map(prediction, tmp_path / "map.mha")
    stream = (tmp_path / "map.mha").read_bytes().partition(b"ElementDataFile = LOCAL\n")[2]
    assert zlib.decompress(stream) == sitk.GetArrayFromImage(prediction.detection_map()).tobytes()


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
    suspect, blank, clear = rows(out / "summary.csv")
    assert [row["case"] for row in (suspect, blank, clear)] == ["suspect", "blank", "clear"]
    assert (suspect["lesions"], suspect["top_score"], clear["lesions"]) == ("2", "0.8125", "0")
    assert (blank["lesions"], blank["likelihood_kind"], blank["flags"]) == ("", "undetermined", Flag.NO_GLAND)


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


def test_lookup_keeps_earlier_patients_and_an_edited_one_is_not_overwritten(tmp_path):
    path = tmp_path / "lookup.csv"
    for case in "ab":
        identity = Identity(patient_id=f"={case}", accession_number="007", study_uid="1.2", path="Müller/x")
        write_lookup({case: identity}, path, previous=path)
    assert [list(row.values()) for row in rows(path)] == [[c, f"'={c}", "007", "1.2", "Müller/x"] for c in "ab"]
    path.write_text("case;patient_id;biopsy\na;1;done\n")
    with pytest.raises(CspcaError, match="has been edited"):
        write_lookup({"c": identity}, path, previous=path)
    assert "done" in path.read_text()
    path.write_text("case,patient_id,accession_number,study_uid,source_path\na,1,2,3,Müller\n", encoding="cp1252")
    with pytest.raises(CspcaError, match="has been edited"):
        write_lookup({"c": identity}, path, previous=path)
