"""Learn and test LLM tool calling. Each name in `__init__.pyi` is imported when first used."""

import lazy_loader

from toolkit.util import spellings

__version__ = "0.1.0"
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> object:
    spellings.refuse_old(name, spellings.NAMES, ImportError)
    return _load(name)
