import json
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cspca.errors import InputError
from cspca_training.dataset import Annotation, Case, GlandSource
from cspca_training.labels.labelling import grouping_sentence, patient_of, patients_by_name
from cspca_training.labels.picai_labels import read_picai_labels
from cspca_training.preparation.folds import Split, assign_folds


def case(name, positive=False, voxel_hash=None):
    return Case(
        name=name,
        patient=name.partition("_")[0],
        fold=0,
        annotation=Annotation.MASK if positive else Annotation.NEGATIVE,
        gland_source=GlandSource.MASK,
        lesions=int(positive),
        simulated=False,
        psa_density=None,
        scales=(),
        grid=None,
        native=None,
        voxel_hash=voxel_hash,
    )


def folds(names, *validation, tmp_path, train=()):
    (path := tmp_path / "splits.json").write_text(json.dumps([{"train": train, "val": val} for val in validation]))
    return {case.name: case.fold for case in assign_folds(list(map(case, names)), Split.read(path))}


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=3), min_size=2, max_size=40))
def test_stratified_folds_are_even_by_patient_and_independent_of_order(patients):
    cases = [case(f"{p}_{s}", positive) for p, studies in enumerate(patients) for s, positive in enumerate(studies)]
    assigned = assign_folds(cases)
    assert assign_folds(cases[::-1]) == assigned[::-1]
    assert len({(case.patient, case.fold) for case in assigned}) == len(patients)
    assert {case.fold for case in assigned} == set(range(count := min(5, len(patients))))
    for group in (assigned, [case for case in assigned if case.positive]):
        sizes = Counter({case.patient: case.fold for case in group}.values())
        assert max(sizes[fold] for fold in range(count)) - min(sizes[fold] for fold in range(count)) <= 1


def test_one_patient_is_too_few():
    with pytest.raises(InputError, match="needs two patients"):
        assign_folds([case("1_1"), case("1_2")])


def test_a_split_may_name_absent_cases(tmp_path):
    assert folds(["a", "b", "c"], ["c", "x"], ["y", "a", "b"], tmp_path=tmp_path) == {"a": 1, "b": 1, "c": 0}


def test_a_patient_that_a_split_puts_on_both_sides_gets_one_fold(tmp_path):
    found = folds(["1_1", "1_2", "1_3", "b"], ["1_1"], ["1_2", "b"], train=["1_3"], tmp_path=tmp_path)
    assert found == {"1_1": 0, "1_2": 0, "1_3": 0, "b": 1}


def test_a_split_keeps_its_folds_and_their_numbers_when_one_is_empty(tmp_path):
    found = folds("abcde", ["x"], ["a", "b"], ["c"], train=["d", "e"], tmp_path=tmp_path)
    assert [found[name] for name in "abc"] == [1, 1, 2]
    assert {found["d"], found["e"]} == {1, 2}


def test_a_split_that_fills_one_fold_is_refused(tmp_path):
    with pytest.raises(InputError, match="fewer than two folds"):
        folds("abcd", ["a", "b", "c", "d"], ["x"], tmp_path=tmp_path)


@pytest.mark.parametrize("with_split", [False, True])
def test_copies_of_an_exam_share_a_fold_with_all_that_their_patients_have(with_split, tmp_path):
    hashes = {"a_1": "x", "b_1": "x", "b_2": "y", "c_1": "y", "d_1": "z", "e_1": None, "f_1": None}
    (path := tmp_path / "splits.json").write_text(json.dumps([{"val": [name]} for name in hashes]))
    cases = [case(name, voxel_hash=voxel_hash) for name, voxel_hash in hashes.items()]
    assigned = [case.fold for case in assign_folds(cases, Split.read(path) if with_split else None)]
    assert len(set(assigned[:4])) == 1 and len(set(assigned)) == 4


@pytest.mark.parametrize("content", ["", "{}", '[{"train": []}]', '[{"val": ["a"]}]', '[{"val": [7]}, {"val": [8]}]'])
def test_an_unusable_split_is_refused(content, tmp_path):
    (path := tmp_path / "splits.json").write_text(content)
    with pytest.raises(InputError, match=r"splits\.json"):
        Split.read(path)


@pytest.mark.parametrize(
    ("name", "sizes", "positives"),
    [
        ("picai", [300, 298, 302, 304, 296], [87, 77, 88, 83, 90]),
        ("picai_nnunet", [260, 264, 254, 265, 252], [47, 43, 40, 44, 46]),
    ],
)
def test_the_official_splits_are_kept(name, sizes, positives, shared):
    split, labels = Split.read(shared / f"data/splits/{name}.json"), read_picai_labels(shared / "data/picai_labels")
    cases = assign_folds([case(name, labels[name].positive) for name in split.names], split)
    assert [sum(case.fold == fold for case in cases) for fold in range(5)] == sizes
    assert [sum(case.fold == fold and case.positive for case in cases) for fold in range(5)] == positives


@pytest.mark.parametrize(
    ("name", "patient"),
    [
        ("10032_1000032", "10032"),
        ("ProstateX-0000_07-07-2011", "ProstateX-0000"),
        ("sub-01_ses-02", "sub-01"),
        ("P07_Study2", "P07"),
        ("P07_visit_2", "P07"),
        ("P07_baseline", "P07"),
        ("P07_follow-up", "P07"),
        ("prostate_study1", "prostate_study1"),
        ("prostate_00", "prostate_00"),
        ("site1_001", "site1_001"),
        ("case_1000032", "case_1000032"),
    ],
)
def test_patients_are_read_from_names_that_end_in_a_study(name, patient):
    assert patient_of(name) == patient


@pytest.mark.parametrize(
    ("names", "patients", "said"),
    [
        (["P07_1", "P07_2", "P08_1"], 2, "P07_1 + P07_2"),
        (["123-01", "123-02"], 1, "123-01 + 123-02"),
        (["2021_001", "2021_002"], 2, "each is taken as a different one"),
        ([f"site1_{number}" for number in range(9)] + ["site2_1", "site2_2"], 11, "each is taken as a different one"),
        (["case_1", "case_2"], 2, "each is taken as a different one"),
    ],
)
def test_a_grouping_by_names_is_told(names, patients, said):
    found = patients_by_name(names)
    assert len(set(found.values())) == patients
    assert said in grouping_sentence(found)
