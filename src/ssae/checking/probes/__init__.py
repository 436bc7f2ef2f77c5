"""The paper's probes: what can be read from the code, beside baselines (Table 1)."""
