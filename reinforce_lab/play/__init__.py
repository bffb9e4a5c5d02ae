"""Play episodes: environments and their spaces, and the quick substitutes with their checks."""
