"""Findings as DICOM objects that belong to the source study."""
