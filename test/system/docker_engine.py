"""Debian's Docker engine, run from a scratch folder with no network of its own. It needs root and runc.

Its packages are unpacked, not installed, which would replace the machine's own Docker client.
"""

import json
import os
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

PACKAGES = ("docker.io", "containerd", "tini")
NO_NETWORK = ("--bridge=none", "--iptables=false", "--ip6tables=false", "--ip-forward=false", "--ip-masq=false")
START_LIMIT_S = 120


@contextmanager
def docker_engine():
    """Start a daemon on a socket of its own, and yield the environment variables that lead `docker` to it."""
    with tempfile.TemporaryDirectory(prefix="docker-") as name:  # a short path, as a socket needs
        folder = Path(name)
        subprocess.run(["apt-get", "download", "-qq", *PACKAGES], cwd=folder, check=True)
        for package in folder.glob("*.deb"):
            subprocess.run(["dpkg", "-x", package, folder], check=True)
        variables = {
            "PATH": f"{folder}/usr/bin:{folder}/usr/sbin:{os.environ['PATH']}",
            "DOCKER_HOST": f"unix://{folder}/docker.sock",
            "DOCKER_CONFIG": f"{folder}/client",
        }
        (folder / "daemon.json").write_text(json.dumps({"deprecated-key-path": f"{folder}/key.json"}))
        command = ["dockerd", f"--host={variables['DOCKER_HOST']}", f"--config-file={folder}/daemon.json", *NO_NETWORK]
        command += [f"--data-root={folder}/data", f"--exec-root={folder}/run", f"--pidfile={folder}/pid"]
        with (
            (folder / "log").open("w") as log,
            subprocess.Popen(command, env=os.environ | variables, stdout=log, stderr=log) as daemon,
        ):
            try:
                _wait_until_ready(daemon, variables, folder / "log")
                yield variables
            finally:
                daemon.terminate()
                daemon.wait()
                # A container on the host's network leaves this mounted.
                subprocess.run(["umount", folder / "run/netns/default"], capture_output=True)


def _wait_until_ready(daemon, variables, log):
    deadline = time.monotonic() + START_LIMIT_S
    while subprocess.run(["docker", "version"], env=os.environ | variables, capture_output=True).returncode:
        if daemon.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"dockerd did not start:\n{log.read_text()}")
        time.sleep(0.5)
