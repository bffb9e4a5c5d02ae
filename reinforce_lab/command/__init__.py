"""What users start: the two commands with their flags and workers, audits and exports."""
