"""The two commands: flags, planning, sweeps, workers and exit statuses."""
