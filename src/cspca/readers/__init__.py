"""Files, DICOM and Grand Challenge folders to exams."""
