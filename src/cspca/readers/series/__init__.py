"""A study's series, from DICOM or from converted volumes: frames -> stacks -> kinds -> the chosen set."""
