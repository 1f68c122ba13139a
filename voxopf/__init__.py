"""Brain tissue segmentation of MR volumes with an optimum-path forest.

The public names are those of ``__init__.pyi``. Each is imported when it is first used.
"""

import os

import lazy_loader

__version__ = "0.5.0"

# Otherwise importing ONNX Runtime leaves a device id and a queue of telemetry in the home folder.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
