"""From tables to a cohort: its prepared films, who is who, what each film is for, and the folds."""
