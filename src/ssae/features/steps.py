"""`Selection` has moved to `ssae.store.selection`. This goes once its last importer has."""

from ssae.store.selection import Selection

__all__ = ["Selection"]
