import os
import subprocess

import pytest


@pytest.fixture(scope="session")
def call():
    """Run a command, and fail with its output unless it exits with `status`."""

    def run(*command, status=0, cwd=None, **variables):
        done = subprocess.run(
            list(map(str, command)), cwd=cwd, env=os.environ | variables, capture_output=True, text=True
        )
        assert done.returncode == status, f"{command} exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    return run
