"""The stored record of what features mean, and the test of its labels on other traces."""
