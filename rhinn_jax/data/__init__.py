"""A laboratory's tests, and the smooth histories fitted to them.

Names load on first use, so that reading a file imports neither JAX nor SciPy.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
