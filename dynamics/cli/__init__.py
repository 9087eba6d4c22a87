"""The `dynamics` command. It imports the analyses only once a subcommand runs, so that help is instant."""

from dynamics.cli.commands import app


def main() -> None:
    app(prog_name="dynamics")
