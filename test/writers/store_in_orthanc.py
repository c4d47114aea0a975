"""usage: store_in_orthanc.py ORTHANC FOLDER FILE...

Start an Orthanc, store each DICOM file in it, and print a line of JSON on each. Run it in a new network namespace.
"""

import fcntl
import json
import socket
import struct
import subprocess
import sys
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path

PORT = 8042
SET_INTERFACE_FLAGS, UP = 0x8914, 1


def request(method, path, content=None):
    with closing(HTTPConnection("127.0.0.1", PORT, timeout=30)) as connection:
        connection.request(method, path, content)
        return connection.getresponse().read()


def raise_loopback():
    with socket.socket() as handle:
        fcntl.ioctl(handle, SET_INTERFACE_FLAGS, struct.pack("16sh22x", b"lo", UP))


def wait_for_server():
    for _ in range(600):
        with suppress(ConnectionError):
            return request("GET", "/system")
        time.sleep(0.05)
    raise TimeoutError("Orthanc did not start")


def store(content):
    """Store a file, fetch it and delete it, since the next may have the same UID."""
    stored = json.loads(request("POST", "/instances", content))
    unchanged = request("GET", f"/instances/{stored['ID']}/file") == content
    request("DELETE", f"/instances/{stored['ID']}")
    return {"status": stored["Status"], "study": stored["ParentStudy"], "unchanged": unchanged}


def main(orthanc, folder, *files):
    settings = {"HttpPort": PORT, "DicomServerEnabled": False, "StorageDirectory": f"{folder}/storage"}
    Path(folder, "orthanc.json").write_text(json.dumps(settings))
    raise_loopback()
    with subprocess.Popen([orthanc, f"{folder}/orthanc.json"], stderr=subprocess.DEVNULL) as server:
        try:
            wait_for_server()
            for file in files:
                print(json.dumps(store(Path(file).read_bytes())))
        finally:
            server.kill()


if __name__ == "__main__":
    main(*sys.argv[1:])
