"""Figures and the HTML report. Each name is imported on first use, as matplotlib loads slowly."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
