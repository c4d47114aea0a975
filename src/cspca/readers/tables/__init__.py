"""Users' tables, and how their rows join cases."""
