import pytest

from cspca.phantom import phantom
from cspca.readers.scans import read_exam


@pytest.fixture(scope="session")
def real_exams(shared):
    """The 11 real exams by case name."""
    t2w_files = sorted((shared / "data/exams").glob("*/*_t2w.mha"))
    assert len(t2w_files) == 11
    return {
        t2w.name.removesuffix("_t2w.mha"): read_exam(
            **{scan: t2w.with_name(t2w.name.replace("t2w", scan)) for scan in ("t2w", "adc", "hbv")}
        )
        for t2w in t2w_files
    }


@pytest.fixture(scope="session", params=["phantom", "real"])
def exam(request):
    """An exam with a clear lesion."""
    return phantom().exam if request.param == "phantom" else read_exam(**request.getfixturevalue("real_scans"))


@pytest.fixture(scope="session")
def expected(detector, exam):
    return detector.predict_exam(exam)
