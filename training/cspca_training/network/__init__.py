"""The network, its losses, and its export to a model folder."""
