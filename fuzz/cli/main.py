"""The `fuzz` command."""

import importlib.metadata
import io
import os
import signal
import sys
import traceback
from typing import Annotated

import typer

from fuzz.backends.spec import BackendError
from fuzz.case.model import CaseError
from fuzz.cli import backends, bisect, generate, nightly, ops, reduce, replay, repro, run, sweep, triage, verify
from fuzz.cli.common import UsageError, print_error
from fuzz.findings.exit_status import ExitStatus
from fuzz.runner.client import RunnerDied
from fuzz.store.files import StoreError

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
for command in (
    run.run,
    sweep.sweep,
    replay.replay,
    reduce.reduce,
    ops.ops,
    repro.repro,
    bisect.bisect,
    verify.verify,
    generate.generate,
    generate.example,
    triage.triage,
    triage.report,
    triage.merge,
    nightly.nightly,
    backends.backends,
):
    app.command()(command)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"fuzz {importlib.metadata.version('opchain-fuzz')}")
        raise typer.Exit


@app.callback()
def _(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Finds where tensor backends disagree with eager PyTorch, and reduces each disagreement to a minimal case."""


def main() -> None:
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a note or a path may not fit the locale
    try:
        app(prog_name="fuzz")
    except (CaseError, BackendError, StoreError, UsageError) as error:
        print_error(error)
        sys.exit(ExitStatus.BAD_USE)
    except (RunnerDied, RuntimeError) as error:  # status 1 would read as a finding
        print_error(error)
        sys.exit(ExitStatus.NOT_JUDGED)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)
    except Exception as error:
        if isinstance(error, OSError) and error.filename:
            print_error(f"{error.filename}: {error.strerror}")
            sys.exit(ExitStatus.BAD_USE)
        print_error(f"a fault in fuzz itself:\n{traceback.format_exc()}")
        sys.exit(ExitStatus.NOT_JUDGED)
