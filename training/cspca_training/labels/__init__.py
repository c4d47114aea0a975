"""Masks, scribbles and tables, and which classes they allow a voxel to be."""
