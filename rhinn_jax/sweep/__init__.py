"""The paper's study of architectures: many networks, each through the whole of ADO.

Names load on first use, so that a worker process imports only what training needs.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
