"""Check, correct and score batch differences in immunohistochemistry slides.

The public names are listed in ``__init__.pyi`` and load on first use.

The examples in their docstrings run in the folder that the command ``isostain demo`` makes, after these imports:

>>> import numpy as np
>>> import pandas as pd
>>> import isostain as iso
"""

import lazy_loader

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
