"""The objects and functions that bundles' configs name."""
