"""The `arena` command group."""

import typer

from modeltell.cli.commands.arena import audit, rank, screen, simulate

app = typer.Typer(
    help="Audit a voting arena, offline, on its operator's own files.",
    no_args_is_help=True,
    rich_markup_mode=None,
)
app.command("audit")(audit.run_arena_audit)
app.command("rank")(rank.run_arena_rank)
app.command("simulate")(simulate.run_arena_simulate)
app.command("screen")(screen.run_arena_screen)
