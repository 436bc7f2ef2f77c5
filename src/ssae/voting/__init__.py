"""Pools and step scores to answers."""
