"""The picture, the report and the index."""
