import sys

import process
import pytest

from container import entrypoint
from cspca import cli
from cspca.errors import CspcaError


@pytest.fixture
def start(monkeypatch):
    """Start the entry point with /input at a folder, and return what it handed over to."""
    calls = []
    monkeypatch.setattr(entrypoint, "model_in_use", lambda: "mounted")
    monkeypatch.setattr(cli, "main", lambda: sys.exit(calls.append(sys.argv[1:])))
    monkeypatch.setattr(process, "run_once", lambda: sys.exit(calls.append("process.py")))

    def started(folder, *arguments):
        monkeypatch.setattr(entrypoint, "INPUT", folder)
        monkeypatch.setattr(sys, "argv", ["entrypoint.py", *arguments])
        with pytest.raises(SystemExit):
            entrypoint.main()
        return calls.pop()

    return started


def test_no_arguments_run_the_grand_challenge_case(start, phantom_job):
    assert start(phantom_job) == "process.py"


def test_no_arguments_predict_any_other_input(start, tmp_path):
    assert start(tmp_path) == ["predict", "--model=mounted", str(tmp_path), "-o", "/output"]


def test_arguments_are_the_cspca_command(start, phantom_job):
    assert start(phantom_job, "--help") == ["--help"]
    assert start(phantom_job, "predict", "--model", "own") == ["predict", "--model", "own"]
    assert start(phantom_job, "demo", "--model=own") == ["demo", "--model=own"]
    assert start(phantom_job, "demo") == ["demo", "--model=mounted"]


def test_every_command_of_the_inference_package_is_passed_on_and_no_other(start, tmp_path):
    for command in cli.app.registered_commands:
        name = command.name or command.callback.__name__
        if command.callback.__module__.startswith("cspca."):
            assert start(tmp_path, name)[0] == name
        else:
            with pytest.raises(CspcaError, match=r"pip install \"\.\[train\]\""):
                start(tmp_path, name)
