"""The machine: files, hardware, worker processes and progress."""
