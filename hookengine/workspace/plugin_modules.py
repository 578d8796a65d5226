"""This finds the plugins that a policy names, and the files they are made of."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType

from hookengine.core.errors import ConfigError
from hookengine.core.text import digest

ENTRY_POINT_GROUP = "hookengine"


def load_plugin(name: str, root: Path) -> tuple[object, list[str]]:
    """Load an entry point, an importable module, or a module in the root, and list its files."""
    from importlib.metadata import entry_points

    try:
        installed = next(iter(entry_points(group=ENTRY_POINT_GROUP, name=name)), None)
        plugin = installed.load() if installed else _import(name, root)
        plugin = plugin() if inspect.isclass(plugin) else plugin
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(
            f"the plugin {name!r} cannot be loaded: {type(error).__name__}: {error}",
            remedy="Name an installed entry point, or a module that is importable "
            "or lies in the workspace root.",
        ) from error
    module_name = installed.module if installed else name
    module = plugin if isinstance(plugin, ModuleType) else sys.modules[module_name]
    # A new file of the same name in the root would be imported in its place.
    top = module_name.partition(".")[0]
    lives_there = "." in module_name and (root / top).is_dir()
    shadows = [f"{top}.py"] if lives_there else [f"{top}.py", f"{top}/__init__.py"]
    return plugin, [*shadows, *_files_of(module)]


def _import(name: str, root: Path) -> ModuleType:
    importlib.invalidate_caches()
    top, dot, rest = name.partition(".")
    if top in sys.modules or importlib.util.find_spec(top):
        return importlib.import_module(name)
    found = PathFinder.find_spec(top, [str(root)])
    if found is None or found.origin is None:
        raise ModuleNotFoundError(f"No module named {top!r}")
    # A package may import itself by name. A lone file gets a name of its own, so that two
    # workspaces can each have a `plugin.py`.
    alias = top if found.submodule_search_locations else f"{top}_{digest(str(root))[:12]}"
    if alias not in sys.modules:
        spec = importlib.util.spec_from_file_location(alias, found.origin)
        if spec is None or spec.loader is None:
            raise ImportError(f"{found.origin} is no module")
        sys.modules[alias] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[alias]
            raise
    return importlib.import_module(alias + dot + rest)


def _files_of(module: ModuleType) -> list[str]:
    if getattr(module, "__file__", None) is None:
        return list(getattr(module, "__path__", ()))
    file = Path(str(module.__file__))
    packages = [file.parents[depth] for depth in range(module.__name__.count("."))]
    if hasattr(module, "__path__"):
        sources = [file.parents[depth + 1] / "__init__.py" for depth in range(len(packages))]
        files = [str(file.parent)]
    else:
        sources = [file, *(package / "__init__.py" for package in packages)]
        files = [str(file.with_suffix("") / "__init__.py")]
    for source in sources:
        files += [str(source), f"{source.parent / '__pycache__' / source.stem}."]
    return files
