"""Interventions in the model that writes: directions, choices among next steps, and sweeps."""
