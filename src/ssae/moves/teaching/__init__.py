"""Teaching a mark from a few labels, and auditing it."""
