"""A PSA of 6 ng/mL and a gland of 50 mL give a density of 0.12 or a refusal, however they are written."""

import json
import pickle

import numpy as np
import pytest

from cspca.errors import InputError
from cspca.imaging.clinical import Clinical
from cspca.readers.cases import CaseSource
from cspca.readers.discovery.search import find_cases
from cspca.readers.tables.clinical import join_clinical, read_clinical_json
from readers.images import write_volumes


def joined(tmp_path, cells):
    path = tmp_path / "psa.csv"
    path.write_text(f"case;{';'.join(cells)}\n1;{';'.join(map(str, cells.values()))}", encoding="cp1252")
    return join_clinical([CaseSource(name="1")], path)[0]


@pytest.mark.parametrize(
    "cells",
    [
        {"PSA (ng/L)": 6000, "Prostate volume (mL)": 50},
        {"PSA [µg/l]": 6, "Volume (prostate) [mm³]": 50000},
        {"psa_ng_dl": 600, "prostate_volume_cc": 50},
        {"PSA (free)": 0.9, "PSA (total)": 6, "Volume": 50},
        {"PSA": 6, "Volume (lesion)": 8, "Volume": 9, "Gland volume": 50},
        {"PSA (density)": 0.12},
        {"%PSA": 15, "PSA": 6, "Volume": 50},
        {"PSAD (ng/mL²)": "0,12", "PSA": 6, "Age (years)": 66},
        {"psa": "6 ng/mL", "prostate_volume": "50cc", "age": "066Y"},
    ],
)
def test_units_and_brackets_are_read_in_tables_and_json(tmp_path, cells):
    (tmp_path / "psa.json").write_text(json.dumps(cells))
    clinical = joined(tmp_path, cells).clinical
    assert clinical.density == pytest.approx(0.12)
    assert read_clinical_json(tmp_path / "psa.json") == clinical


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"psa": 45783}, "PSA of 45783 is outside"),
        ({"psa": 6, "prostate_volume": 0.8}, "prostate volume of 0.8 is outside"),
        ({"psa": 6, "psa_density": 6, "prostate_volume": 50}, "not a PSA of 6 over 50 mL"),
        ({"psa": 6, "psa_density": 1.2, "prostate_volume": 50}, "not a PSA of 6 over 50 mL"),
        ({"psa": 6, "psa_density": 6}, "any plausible volume"),
        ({"psa_density": 6}, "looks like a PSA"),
        ({"psa": 6, "age": 1958}, "age of 1958 is outside"),
        ({"psa": ">100"}, "'>100' is not a number"),
        ({"psa": True}, "is not a number"),
        ({"psa": [6]}, "is not a number"),
    ],
)
def test_the_same_values_are_refused_in_python_tables_and_json(tmp_path, values, cause):
    assert cause in joined(tmp_path, values).refusal
    with pytest.raises(InputError, match=cause):
        Clinical(**values)
    (tmp_path / "psa.json").write_text(json.dumps(values))
    with pytest.raises(InputError, match=cause):
        read_clinical_json(tmp_path / "psa.json")


@pytest.mark.parametrize("heading", ["PSA (free)", "PSA (nmol/L)", "PSA (%)"])
def test_a_column_that_is_not_clearly_the_psa_is_named(tmp_path, heading):
    with pytest.raises(InputError, match=r"'PSA \(.*\)' is not clearly one"):
        joined(tmp_path, {heading: 6})


def test_two_columns_must_agree(tmp_path):
    assert "gives the PSA twice" in joined(tmp_path, {"PSA": 0.9, "Total PSA": 6}).refusal


def test_nan_is_missing_and_numpy_numbers_become_floats():
    clinical = Clinical(psa=np.float32(6), psa_density=float("nan"), prostate_volume=np.int64(50), age=np.nan)
    assert pickle.loads(pickle.dumps(clinical)) == Clinical(psa=6, prostate_volume=50)
    assert (type(clinical.psa), clinical.density) == (float, 0.12)


def test_a_manifests_patient_ids_are_not_taken_for_its_case_names(exam, tmp_path):
    write_volumes(exam, tmp_path, "{}.mha")
    (tmp_path / "cases.csv").write_text("case,patient_id,t2w,adc\n1,2,t2w.mha,adc.mha\n2,1,t2w.mha,adc.mha")
    (tmp_path / "psa.csv").write_text("patient_id,psa\n1,4\n2,40")
    assert [case.clinical.psa for case in find_cases(tmp_path / "cases.csv", clinical=tmp_path / "psa.csv")] == [40, 4]
    (tmp_path / "psa.csv").write_text("id,psa\n1,4")
    assert all("fits 2" in case.refusal for case in find_cases(tmp_path / "cases.csv", clinical=tmp_path / "psa.csv"))
