"""Finds a function in a unit's own Python files."""

import inspect
from collections.abc import Callable

from sidings.api import Context, suggestion


class NoSuchFunction(ValueError):
    """Says what is missing, and what may have been meant."""


class NoSuchFile(NoSuchFunction):
    """The function's module is not in the unit."""


class FunctionName:
    """`module:function`, where the module is a file or a package in the unit."""

    def __init__(self, text: str) -> None:
        module, _, self.function = text.partition(":")
        self.module = module.removesuffix(".py").replace("/", ".")
        if not all(part.isidentifier() for part in (*self.module.split("."), self.function)):
            raise ValueError("Write module:function, such as pricing:quote for quote() in the unit's pricing.py.")

    def __str__(self) -> str:
        return f"{self.module}:{self.function}"

    def find(self, context: Context) -> Callable[..., object]:
        """Raises `NoSuchFunction`, or `DescriptorError` for a mistake in the Python file."""
        root, path = context.unit_root, self.module.replace(".", "/")
        if not ((root / f"{path}.py").is_file() or (root / path).is_dir()):
            present = [each.relative_to(root).as_posix() for each in root.rglob("*.py")]
            raise NoSuchFile(f"the unit has no file {path}.py.{suggestion(f'{path}.py', present)}")
        module = context.import_from_unit(self.module)
        function: object = getattr(module, self.function, None)
        if not callable(function):
            defined = {name.lower(): name for name, value in vars(module).items() if inspect.isfunction(value)}
            hint = suggestion(defined.get(self.function.lower(), self.function), defined.values())
            raise NoSuchFunction(f'{self.module} has no function "{self.function}".{hint}')
        return function
