"""The pages of the site that are made from other files: the README, and the reference from the docstrings."""

import inspect
import typing
from importlib import import_module
from pathlib import Path

from mkdocs.structure.files import File

from dynamics.results import Result

ROOT = Path(__file__).parents[1]


def _exported(package):
    module = import_module(package)
    found = (getattr(module, name) for name in module.__all__)
    return [x for x in found if inspect.isclass(x) or inspect.isfunction(x) or inspect.ismodule(x)]


def _records(hints):
    """The result classes that these annotations mention, and those that they hold in turn."""
    for hint in hints:
        if inspect.isclass(hint) and issubclass(hint, Result):
            yield hint
            yield from _records(typing.get_type_hints(hint).values())
        yield from _records(typing.get_args(hint))


def _reference(title, objects):
    paths = (x.__name__ if inspect.ismodule(x) else f"{x.__module__}.{x.__name__}" for x in objects)
    return "\n\n".join([f"# {title}", *(f"::: {path}" for path in dict.fromkeys(paths))])


def on_files(files, config):
    exported = {package: _exported(package) for package in ("symbolic", "integrators", "dynamics")}
    returned = (typing.get_type_hints(x)["return"] for x in exported["dynamics"] if inspect.isfunction(x))
    pages = {f"api/{package}.md": _reference(package, objects) for package, objects in exported.items()}
    pages["api/dynamics.md"] += "\n\n::: dynamics.pytorch\n    options: {show_root_full_path: true}"
    pages["api/results.md"] = _reference("results", _records(returned))
    pages["index.md"] = (ROOT / "README.md").read_text("utf-8").replace("](docs/", "](")
    pages |= {f"notebooks/{path.name}": path.read_bytes() for path in ROOT.glob("notebooks/*.ipynb")}
    for name, content in pages.items():
        files.append(File.generated(config, name, content=content))
    return files
