"""Training: its settings, its stages with their cache, and the folds that put them together."""
