"""`directions`: fitting the vectors that `llm.intervention` adds while a model writes.

`examples` says which steps show a move, and `solution_edits` turns that into changes to the model's own
solutions. `branches` scores a vector on those changes, `candidates` fits one, and `trials` finds its strength
by sampling. `fitter` runs them in order for one move, and `fit_directions` keeps the folder.
"""
