"""Finding the tools that a module declares."""

import importlib
import os
import sys
import traceback
from typing import Any

from effects.client.errors import DeclarationError
from effects.client.tool import Tool

Tools = dict[str, Tool[..., Any]]

_importing: list[list[Tool[..., Any]]] = []


def note(tool: Tool[..., Any]) -> None:
    for declared in _importing:
        declared.append(tool)


def load(module: str) -> Tools:
    """Import `module` from the current directory. Returns the mutating tools that it declares or imports."""
    if module.endswith(".py") or os.sep in module:
        dotted = module.removesuffix(".py").removeprefix("./").replace(os.sep, ".")
        raise DeclarationError(f"Name the tools module as you would import it: {dotted}, not {module}.")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    declared: list[Tool[..., Any]] = []
    _importing.append(declared)
    try:
        names = vars(importlib.import_module(module))
    except (Exception, SystemExit) as error:
        raise DeclarationError(_why_it_failed(module, error)) from error
    finally:
        _importing.pop()

    tools: Tools = {}
    for tool in (*declared, *(value for value in names.values() if isinstance(value, Tool) and not value.read_only)):
        if tools.setdefault(tool.name, tool) is not tool:
            raise DeclarationError(f"Two tools are named {tool.name}. Give one of them another with name=.")
        _ = tool.traits, tool.parameters  # Each raises if the declaration is unusable.
    if not tools:
        raise DeclarationError(f"{module} declares no tool with @effect, so a worker would have nothing to do.")
    return tools


def _why_it_failed(module: str, error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) and f"{module}.".startswith(f"{error.name}."):
        return f"There is no module {module} in {os.getcwd()}. Run this from the folder that holds it."
    # The innermost module-level line is the user's own, however deep in a library the error arose.
    lines = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == "<module>"]
    where = f" ({lines[-1].filename}, line {lines[-1].lineno})" if lines and not isinstance(error, SyntaxError) else ""
    what = str(error) if isinstance(error, DeclarationError) else f"{type(error).__name__}: {error}"
    return f"Cannot import {module}{where}: {' '.join(what.split())}"
