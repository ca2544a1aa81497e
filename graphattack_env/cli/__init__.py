"""The `graphattack` command."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import tyro

import graphattack_env as ga
from graphattack_env.cli.commands import Audit, Compare, List, Study, Train
from graphattack_env.core.progress import console

Command = (
    Annotated[Audit, tyro.conf.subcommand("audit")]
    | Annotated[Train, tyro.conf.subcommand("train")]
    | Annotated[Compare, tyro.conf.subcommand("compare")]
    | Annotated[Study, tyro.conf.subcommand("study")]
    | Annotated[List, tyro.conf.subcommand("list")]
)


def main(arguments: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids and paths may be in any script
        sys.stdout.reconfigure(errors="backslashreplace")
    if list(sys.argv[1:] if arguments is None else arguments) == ["--version"]:
        return print(f"graphattack {ga.__version__}")
    config = (tyro.conf.OmitArgPrefixes, tyro.conf.FlagCreatePairsOff)
    command = tyro.cli(
        Command,
        prog="graphattack",
        description=f"{ga.__doc__.splitlines()[0]} --version prints the version.",
        args=arguments,
        config=config,
    )
    try:
        command.run()
    except (ValueError, TypeError, OSError) as error:
        sys.exit(f"error: {str(error).partition(' was raised from the environment creator')[0]}")
    except KeyboardInterrupt:
        console.print("Interrupted. The same command resumes.")
        sys.exit(130)
