"""From a prepared data set to training batches, on the device that trains."""
