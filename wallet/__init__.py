"""Lull's wallet and client library. It reaches a node only over HTTP.

`__init__.pyi` lists the public names. Each is imported when it is first used, so that a program
which only reads starts quickly.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
