"""A bundle's folder: reading it, writing it, and its configs."""
