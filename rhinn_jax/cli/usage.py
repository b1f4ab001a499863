"""Help in a user's words. Typer's own shows Python's types, as in `<list[Path]>`."""

from collections.abc import Callable
from typing import Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperGroup

_PLACEHOLDERS = {"bool": "", "path": "PATH", "str": "TEXT", "int": "N", "float": "NUMBER"}


class _Plain:
    """Names each parameter's value as manuals do."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)  # pyright: ignore[reportAttributeAccessIssue]
        for x in parameters:
            kind = x.display_type(ctx).strip("<>").removesuffix(" range")
            kind = kind.removeprefix("list[").removesuffix("]")
            shown = x.metavar or _PLACEHOLDERS.get(kind, kind)
            if isinstance(x, TyperArgument):
                name = ("{}" if x.required else "[{}]").format(x.metavar or x.name.upper())
                x.get_usage_pieces = lambda ctx, name=name: [name]
                shown = kind if "|" in kind else ""
            x.display_type_rich = lambda ctx, shown=shown: shown or None
        return parameters


class _Command(_Plain, TyperCommand):
    pass


class _Group(_Plain, TyperGroup):
    pass


def application(*commands: Callable[..., None], help: str | None = None) -> typer.Typer:
    """Those functions as subcommands, or a single one as the command itself."""
    app = typer.Typer(
        cls=_Group,
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
    )
    for command in commands:
        app.command(cls=_Command)(command)
    return app
