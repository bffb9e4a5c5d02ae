"""Play episodes: environments and their spaces, the compiled fast path and its checks."""
