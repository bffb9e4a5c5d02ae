"""Keep runs on disk: their files, identity and migrations."""
