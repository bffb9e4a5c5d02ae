"""Turn runs into summaries, tables, figures and GIFs."""
