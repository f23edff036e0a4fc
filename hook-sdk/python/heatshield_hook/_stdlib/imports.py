"""Imports from the bundle, so that a module need not be imported before the snapshot is taken."""

import os
import sys
from collections.abc import Iterator
from importlib import machinery, util
from types import CodeType, ModuleType

from . import bundle, patching


def install() -> None:
    sys.path_hooks.insert(0, _Finder)
    sys.path_importer_cache.clear()


class _Loader(machinery.SourceFileLoader):
    def get_data(self, path: str) -> bytes:
        return bundle.read(place) if (place := bundle.place(path)) else super().get_data(path)

    def get_code(self, fullname: str) -> CodeType | None:
        if not patching.is_running:
            return super().get_code(fullname)
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        patching.imported(self.name, module)


class _Finder:
    """Finds the modules of one directory."""

    def __init__(self, directory: str) -> None:
        self.directory = os.path.normpath(directory)
        if not bundle.is_within(self.directory):
            raise ImportError("not a directory of the bundle")
        self.on_disk = machinery.FileFinder(
            directory,
            (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
            (_Loader, machinery.SOURCE_SUFFIXES),
        )

    def find_spec(self, name: str, target: ModuleType | None = None) -> machinery.ModuleSpec | None:
        if not patching.is_running:
            return self.on_disk.find_spec(name, target)
        stem = f"{self.directory}/{name.rpartition('.')[2]}"
        for file in (f"{stem}/__init__.py", f"{stem}.py"):
            if bundle.is_file(file):
                return util.spec_from_file_location(name, file, loader=_Loader(name, file))
        if not bundle.is_dir(stem):
            return None
        namespace = machinery.ModuleSpec(name, None)
        namespace.submodule_search_locations = [stem]
        return namespace

    def iter_modules(self, prefix: str = "") -> Iterator[tuple[str, bool]]:
        """For `pkgutil`, by which packages find their plug-ins."""
        for name in bundle.names(self.directory) if bundle.is_dir(self.directory) else []:
            if bundle.is_file(f"{self.directory}/{name}/__init__.py"):
                yield prefix + name, True
            elif name.endswith(".py") and name != "__init__.py":
                yield prefix + name.removesuffix(".py"), False
