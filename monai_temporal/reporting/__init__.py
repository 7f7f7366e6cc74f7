"""What a run or an evaluation tells its reader: the figures, the report, and the trained bundle with its card."""
