"""The library's logger. It is silent until the program configures logging."""

import logging

log = logging.getLogger("lull")
log.addHandler(logging.NullHandler())
