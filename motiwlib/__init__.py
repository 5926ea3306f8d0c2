"""MotIW: cell motility screens and embryo lineages."""

import sys

import lazy_loader

from motiwlib.renamed import RenamedModules

# The names are listed in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

sys.meta_path.insert(0, RenamedModules())
