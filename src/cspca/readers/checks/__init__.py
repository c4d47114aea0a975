"""Whether scans are what they are given as."""
