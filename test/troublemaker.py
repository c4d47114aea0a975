"""Work for a worker pool that goes wrong on demand. Workers import it by name, so it cannot live in a test module."""

import ctypes
import os
import resource
import sys
import time

from cspca.errors import InputError


def attempt(job):
    match job:
        case "crash":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "hang":
            time.sleep(60)
        case "refuse":
            raise InputError("Refused.")
        case "bug":
            raise KeyError("Doe^John")
        case "chatter":
            os.write(2, b"Doe^John")
        case "pid":
            return os.getpid()
        case "torch":
            return "torch" in sys.modules
    return job.upper()


def report_and_wait(path):
    path.write_text(str(os.getpid()))
    time.sleep(60)
