"""From labelled scans, in the layouts that people have, to a prepared data set."""
