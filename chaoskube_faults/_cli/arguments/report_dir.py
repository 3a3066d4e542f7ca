"""Commands with `--report-dir`. However one of them ends, no report of an earlier command passes for its own."""

from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from chaoskube_faults._runs.reports.folder import ReportFolder

_OPTION = "--report-dir"
_PAGES = ("report.html", "summary.md", "junit.xml")
RUN_REPORTS = (*_PAGES, "result.json")
AUDIT_REPORTS = (*_PAGES, "audit.json", "audit.sarif")


class RunCommand(click.Command):
    """Withdraws the earlier reports before it starts, and also if click refuses its command line."""

    reports: Sequence[str] = RUN_REPORTS

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Once click has refused a command line, only its words say which folder and which inputs were meant.
        ctx.meta[__name__] = [part for word in args for part in (word.split("=", 1) if word[:2] == "--" else [word])]
        try:
            return super().parse_args(ctx, args)
        except click.UsageError:
            self._withdraw(ctx)
            raise

    def invoke(self, ctx: click.Context) -> Any:
        if folder := self._folder(ctx):
            folder.make_room(self.reports)
        return super().invoke(ctx)

    def _withdraw(self, ctx: click.Context) -> None:
        if folder := self._folder(ctx):
            folder.withdraw(self.reports)

    def _folder(self, ctx: click.Context, default: str | None = None) -> "ReportFolder | None":
        if (name := _last_value(ctx, _OPTION, default)) is None:
            return None
        from chaoskube_faults._cli.output.terminal import show_log
        from chaoskube_faults._runs.reports.folder import ReportFolder

        show_log()
        return ReportFolder(Path(name), map(Path, ctx.meta[__name__]))


def _last_value(ctx: click.Context, option: str, default: str | None = None) -> str | None:
    given = [value for word, value in pairwise(ctx.meta[__name__]) if word == option]
    return given[-1] if given else default


class AuditCommand(RunCommand):
    reports = AUDIT_REPORTS

    def _folder(self, ctx: click.Context, default: str | None = None) -> "ReportFolder | None":
        """Without `--report-dir`, the config file may name the folder."""
        from chaoskube_faults._audit.config import report_dir_in

        named = _last_value(ctx, "--config")
        folder = report_dir_in(Path(named) if named else None)
        return super()._folder(ctx, str(folder) if folder else default)


class ReportCommand(RunCommand):
    """`report` learns only from its inputs which reports it writes, so it withdraws both kinds if it fails."""

    reports = tuple(dict.fromkeys((*RUN_REPORTS, *AUDIT_REPORTS)))

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return click.Command.invoke(self, ctx)
        except BaseException:
            self._withdraw(ctx)
            raise

    def _withdraw(self, ctx: click.Context) -> None:
        """Keep the results under another name, since a mistyped argument may have meant one of them."""
        default = next(str(option.default) for option in self.params if _OPTION in option.opts)
        if ctx.meta[__name__] and (folder := self._folder(ctx, default)):
            folder.withdraw(self.reports, keeping=("audit.json", "result.json"))
