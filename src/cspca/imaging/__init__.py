"""The types that every step shares: grids, regions, exams and lesions."""
