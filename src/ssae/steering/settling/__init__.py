"""`settle`: the answer that a model gives if its thinking stops after a step."""
