"""The tokenised corpus, the cache of backbone states, and the tables of steps and traces."""
