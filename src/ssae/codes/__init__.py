"""The store of codes, and statistics over codes."""
