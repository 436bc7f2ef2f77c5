"""The networks, the groups of features, saving and loading."""
