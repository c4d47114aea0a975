"""DICOM files: headers to frames and studies, and chosen stacks to volumes."""
