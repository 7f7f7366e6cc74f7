"""Learn from patients' serial radiographs, and predict from a single one."""

__version__ = "0.2.0"
