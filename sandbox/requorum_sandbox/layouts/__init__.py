"""Ways to run a control plane. Each is a module here that names its class `LAYOUT`."""

import importlib
import pkgutil

from requorum_sandbox.errors import SandboxError
from requorum_sandbox.layouts.base import Layout


def names() -> list[str]:
    modules = (module.name for module in pkgutil.iter_modules(__path__))
    return sorted(n.replace("_", "-") for n in modules if n != "base" and not n.startswith("_"))


def find(name: str) -> type[Layout]:
    if name not in names():
        raise SandboxError(f"There is no layout {name!r}. Choose one of: {', '.join(names())}.")
    layout: type[Layout] = importlib.import_module(f"{__name__}.{name.replace('-', '_')}").LAYOUT
    return layout
