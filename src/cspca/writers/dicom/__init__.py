"""Findings as DICOM objects that belong to the source study. The names are here, where they need no highdicom."""

SEG_NAME = "seg.dcm"
SR_NAME = "sr.dcm"
CAPTURE_NAME = "picture.dcm"
DICOM_FILES = (SEG_NAME, SR_NAME, CAPTURE_NAME)
