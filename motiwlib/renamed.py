"""Modules that have moved since a release showed them, so that programs and edited notebooks keep working."""

import functools
import importlib
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The name that release 0.1.0 documented, and today's.
MODULES = {
    "motiwlib.embryo.baseline": "motiwlib.validation.lineage_baseline",
    "motiwlib.embryo.errors": "motiwlib.validation.lineage_scores",
    "motiwlib.simulate.validation": "motiwlib.validation.hit_calling",
    "motiwlib.stats": "motiwlib.ontology",
    "motiwlib.stats.ontology_checks": "motiwlib.ontology.checks",
}


class RenamedModules(MetaPathFinder, Loader):
    """Imports an old name as a module that passes every look-up on to the new one."""

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MODULES else None

    def exec_module(self, module: ModuleType) -> None:
        current = importlib.import_module(MODULES[module.__name__])
        vars(module)["__getattr__"] = functools.partial(getattr, current)
        vars(module)["__all__"] = [name for name in dir(current) if not name.startswith("_")]
