"""`vote`: pools and the scores of their steps to answers."""
