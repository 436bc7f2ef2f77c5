"""Step-level sparse autoencoders: read a language model's reasoning step by step.

The public API is listed in `__init__.pyi`. Each name is imported on first use, since torch takes seconds.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
