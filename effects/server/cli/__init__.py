"""The `quiesce` command. Each module of this package holds the command of its name, as `command`."""

import importlib
import pkgutil

import click


class Commands(click.Group):
    """Imports a command only when it is asked for, and passes other names on to Django."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(module.name for module in pkgutil.iter_modules(__path__) if not module.name.startswith("_"))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in self.list_commands(ctx):
            command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
            return command
        from ._django import django_command

        return django_command(cmd_name)


@click.group("quiesce", cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="quiesce")
def main() -> None:
    """Record, gate and reconcile the side effects of racing agent branches."""
