"""The hook with which hatchling puts the kernels' bitcode into a wheel or an editable install."""

import sys
import types
from importlib.metadata import version
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class KernelHook(BuildHookInterface):
    def initialize(self, kind: str, build_data: dict[str, Any]) -> None:
        # These packages import ppl's other dependencies, which a build does not install.
        for name in "ppl", "ppl.native":
            sys.modules[name] = package = types.ModuleType(name)
            package.__path__ = [str(Path(self.root, *name.split(".")))]
        from ppl.native import bitcode

        self.app.display_waiting("Compiling ppl's kernels")
        bitcode.ship(bitcode.kernel_modules(), version("numba"))
        build_data["artifacts"].append("/ppl/native/shipped/")
