"""From a data set and a recipe to a model. `training.train` is the whole of it:

job.py        what to train, and on which cases; run.py is the folder that remembers it
fitting/      each fold's weights. It needs no SimpleITK
finishing/    from those to RUN/model and RUN/oof, with ranking.py, calibration.py and threshold.py
"""

import getpass
import os

# MONAI asks for the user's name as it is imported, which fails under a bare user ID, as in `docker run --user 1234`.
try:
    getpass.getuser()
except (KeyError, OSError):
    os.environ["USER"] = "cspca"
