from dataclasses import replace

import pytest

from cspca.phantom import phantom
from cspca.readers.scans import read_exam


@pytest.fixture(scope="session")
def exam():
    """The middle of the phantom: a plausible exam that is quick to write in any form."""
    whole = phantom().exam
    middle = (slice(20, 60), slice(28, 68), slice(5, 15))
    return replace(whole, t2w=whole.t2w[80:176, 76:180, 5:15], adc=whole.adc[middle], hbv=whole.hbv[middle])


@pytest.fixture(scope="session")
def real_exam(real_scans):
    return read_exam(**real_scans)
