"""Ready-made kernels for Intel GPUs.

Those of a transformer are functions here. `register` puts the general ones beneath
torch's own operators.
"""

from . import _kernels  # type: ignore[attr-defined, unused-ignore]
from ._kernels import *  # type: ignore[import-not-found, unused-ignore]
from ._registration import Counts, register, registered, unregister

__all__ = ["Counts", "register", "registered", "unregister"]
__all__ += _kernels.__all__
