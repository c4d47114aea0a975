"""Many cases in one run: finding what is left to do, and doing it in worker processes."""
