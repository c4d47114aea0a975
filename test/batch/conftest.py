import logging
import tempfile
from concurrent.futures import Future
from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import pytest

from cspca import Detector
from cspca.model.manifest import read_manifest
from cspca.system import workers
from findings import findings, with_threshold


@cache
def made_up_prediction(grid):
    return findings(grid)[1]


@pytest.fixture
def model(monkeypatch, caplog):
    """A stand-in that counts its loads, and keeps the PSA density of each exam that it is asked about."""
    record = SimpleNamespace(loads=0, asked=[])

    def load(folder, *, device, threshold):
        record.loads += 1
        identity = read_manifest(folder).identity()

        def predict_working(working, *, clinical, exam):
            record.asked.append(clinical.density)
            prediction = with_threshold(made_up_prediction(working.native), threshold or 0.5)
            found = replace(prediction.findings, voxel_hash=working.voxel_hash)
            return replace(prediction, model=identity, exam=exam, findings=found, psa_density=clinical.density)

        return SimpleNamespace(identity=identity, device="cpu", predict_working=predict_working)

    monkeypatch.setattr(Detector, "load", load)
    caplog.set_level(logging.INFO, "cspca")
    return record


@pytest.fixture
def quick(model, monkeypatch):
    """The stand-in model, with the workers' jobs done in this process, which saves a second a run."""

    def schedule(pool, work, arguments, timeout):
        future = Future()
        with monkeypatch.context() as patch:
            patch.setattr(tempfile, "tempdir", None)
            future.set_result(work(*arguments))
        return future

    monkeypatch.setattr(workers.ProcessPool, "schedule", schedule)
    return model
