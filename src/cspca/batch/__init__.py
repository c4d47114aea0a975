"""Many cases in one run. `run` takes those that are left to do through the three `stages`, into an `output` folder."""
