import pytest

from cspca_training.labels.masks import read_lesion_mask
from cspca_training.labels.picai_labels import read_picai_labels


@pytest.fixture(scope="module")
def labels(shared):
    return read_picai_labels(shared / "data/picai_labels")


@pytest.mark.parametrize(("folder", "counts"), [("resampled", (1295, 220, 232)), ("Pooch25", (205, 205, 227))])
def test_cases_positives_and_lesions(folder, counts, labels):
    """Opening every negative's mask would take half a minute, so one in fifty stands for them."""
    cases = [case for case in labels.values() if case.lesion_mask.parent.name == folder]
    opened = [case for case in cases if case.positive] + [case for case in cases if not case.positive][::50]
    lesions = [len(read_lesion_mask(case).parts()) for case in opened]
    assert (len(cases), sum(map(bool, lesions)), sum(lesions)) == counts


def test_patients_glands_and_psa_density(labels):
    assert (len(labels), len({case.patient for case in labels.values()})) == (1500, 1476)
    assert [name for name, case in labels.items() if not case.gland_mask] == ["11050_1001070"]
    assert sum(bool(case.lesion_count) for case in labels.values()) == 425
    assert labels["10001_1000001"].clinical.density == 0.09
    assert labels["10000_1000000"].clinical.density == pytest.approx(7.7 / 55)
