"""The most that is read. Each limit lies well above anything real, and is checked before the work that it bounds."""

MOST_VOXELS = 2**28
"""In one scan: 1024 x 1024 x 256. PI-CAI's T2 scans have at most 1024 x 1024 x 45."""
EXTENTS_MM = (20, 1000)
"""The least and the most that a T2 spans along any of its axes."""
MOST_FILES = 2_000_000
"""Files and folders in one input, counting those in zips."""
LARGEST_MEMBER_BYTES = 2**30
"""For one file in a zip, unpacked."""
MOST_EXPANSION = 200
"""How many times its own size a zip may unpack to. Zipped scans unpack to between two and ten times."""
LARGEST_TABLE_BYTES = 2**26
