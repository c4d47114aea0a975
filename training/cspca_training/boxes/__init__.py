"""The paper's box detectors, as a comparison: a Retina U-Net, which is nnDetection's network, from MONAI's parts."""
