"""Python runs this as it starts under `tch-xpu emulate`. It waits for an import of torch."""

import importlib.machinery
import importlib.util
import os
import sys


class _Watcher:
    """It finds no module, but sees torch about to define `torch.xpu`."""

    def find_spec(self, name: str, *_: object) -> None:
        if name == "torch.xpu" and self in sys.meta_path:
            sys.meta_path.remove(self)
            import tch_xpu_emulated

            tch_xpu_emulated.install()


def _run_hidden_module() -> None:
    """The installation may have a `sitecustomize` of its own."""
    others = [path for path in sys.path if path != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec(__name__, others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


sys.meta_path.insert(0, _Watcher())
_run_hidden_module()
