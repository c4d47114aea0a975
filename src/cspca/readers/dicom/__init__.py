"""DICOM exports to cases: headers -> stacks of slices -> a choice among them -> volumes."""
