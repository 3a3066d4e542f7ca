"""Gathers the commands, and turns their errors into messages and exit codes."""

import traceback

import click

from chaoskube_faults._inputs import Refused

from . import garbage
from .arguments.options import with_verbose
from .commands.adjust import adjust
from .commands.audit_options import audit
from .commands.cleanup import cleanup
from .commands.doctor import doctor
from .commands.explain import explain
from .commands.find_limit import find_limit
from .commands.init import init
from .commands.inject import inject
from .commands.list import list_shipped
from .commands.note import note
from .commands.plan import plan
from .commands.rbac import rbac
from .commands.report import report
from .commands.run import run
from .commands.sandbox import sandbox
from .commands.status import status


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> None:
        """Run the command, and exit with the code that it returns or that its error calls for."""
        garbage.collect_less()
        try:
            ctx.exit(super().invoke(ctx) or 0)
        except KeyboardInterrupt:
            ctx.exit(130)
        except (click.ClickException, click.exceptions.Exit, click.Abort, BrokenPipeError):
            raise
        except Exception as error:
            from chaoskube_faults._kube import ApiError

            from .output.terminal import complain

            if not isinstance(error, Refused | ApiError):
                complain(traceback.format_exc().rstrip())
                ctx.exit(3)  # Python's own 1 would read as a deviation
            complain(error)
            ctx.exit(2)


@click.group(
    cls=_Commands,
    commands=[  # in the order of docs/reference.md
        audit,
        explain,
        run,
        find_limit,
        plan,
        doctor,
        rbac,
        init,
        report,
        list_shipped,
        inject,
        adjust,
        note,
        status,
        cleanup,
        sandbox,
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="chaoskube-faults", prog_name="chaoskube-faults")
def main() -> None:
    """Test how your workloads cope with Kubernetes incidents, such as slow or failing registries, slow webhooks and
    volumes, and extreme grace periods.

    Exit codes: 0 the probes passed (held), 1 a probe failed (deviated), 2 bad input or a failed safety check (refused),
    3 the run proved nothing (inconclusive), 4 a fault could not be removed completely (unclean).
    """


with_verbose(main)
