"""`directions`: fitting the vectors that `llm.intervention` adds while a model writes.

`labels` says which steps show a move, and `edits` turns that into changes to the model's own solutions.
`branches` scores a vector on those changes, `vectors` fits one, and `trials` finds its strength by sampling.
`fitter` runs them in order for one move, and `job` keeps the folder.
"""
