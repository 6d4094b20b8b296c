"""`paddle-collate inspect`: arguments, streams and exit codes."""

from __future__ import annotations

import argparse
import contextlib
import importlib.util
import os
import sys
import warnings
from collections.abc import Generator, Sequence
from typing import NoReturn

from .._errors import printable

ODD_SAMPLES, WRONG_CALL, INTERRUPTED = 1, 2, 130


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(WRONG_CALL, f"paddle-collate: {printable(message)}\n")


def _parser() -> _Parser:
    parser = _Parser(prog="paddle-collate", description="Typed batching for PaddlePaddle.")
    command = parser.add_subparsers(dest="command", required=True).add_parser(
        "inspect",
        help="describe a dataset's fields and find its odd samples",
        description="Describe a dataset's fields and list its odd samples.",
        epilog="Exit status: 0 if no sample is odd, 1 if one is, 2 for a wrong call.",
    )
    command.add_argument(
        "target",
        metavar="module:dataset",
        help="a dataset, a loader, or a callable that returns one; imported from this folder",
    )
    command.add_argument("--limit", type=int, metavar="N", help="read only the first N samples")
    command.add_argument(
        "--workers", type=int, default=2, metavar="N", help="worker processes (default: 2)"
    )
    command.add_argument(
        "--declare", action="store_true", help="print a module that defines Sample and Batch"
    )
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.limit is not None and options.limit < 1:
        parser.error(f"--limit must be 1 or more, not {options.limit}")
    if options.workers < 0:
        parser.error(f"--workers must be 0 or more, not {options.workers}")
    for module, extra in (("paddle", "cpu"), ("rich", "cli")):
        if importlib.util.find_spec(module) is None:
            parser.error(f"the command needs {module}, which the [{extra}] extra installs")
    warnings.filterwarnings("ignore", "No ccache found")  # Paddle's, about compiling operators
    try:
        return _inspect(parser, options)
    except KeyboardInterrupt:
        return INTERRUPTED


def _inspect(parser: _Parser, options: argparse.Namespace) -> int:
    # Imported late: Paddle takes a second, and a wrong call should not wait for it.
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from .declare import declaration
    from .findings import findings
    from .reading import UsageError, find_dataset, surveys
    from .report import print_fields, print_findings
    from .survey import MAX_FIELDS, Survey

    stderr = Console(stderr=True, highlight=False)
    survey = Survey()
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    # No refresh thread: a worker that is forked while it holds a lock would inherit the lock.
    progress = Progress(
        *columns,
        console=stderr,
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not stderr.is_terminal,
    )
    with _stdout_to_stderr():
        try:
            total, parts = surveys(find_dataset(options.target), options.limit, options.workers)
        except UsageError as error:
            parser.error(str(error))
        try:
            with progress if stderr.is_terminal else contextlib.nullcontext():
                task = progress.add_task("Reading", total=total)
                drawn = 0.0
                for part in parts:
                    survey.merge(part)
                    progress.advance(task, part.count)
                    if (now := progress.get_time()) > drawn + 0.1:
                        drawn = now
                        progress.refresh()
        except Exception as error:  # a worker died, or the dataset cannot be sent to one
            cause = printable(f"{type(error).__name__}: {error}")
            print(f"paddle-collate: stopped after {survey.count} samples: {cause}", file=sys.stderr)
            return ODD_SAMPLES
    if not survey.count:
        parser.error(f"{options.target} has no samples")

    survey.root.count_empty_arrays_as_lists()
    odd = findings(survey)
    if survey.incomplete:
        stderr.print(f"paddle-collate: only the first {MAX_FIELDS:,} fields were inspected")
    if not options.declare:
        stdout = Console(highlight=False)
        if not stdout.is_terminal:
            stdout.width = 400  # a log should not wrap
        print_fields(stdout, survey)
        print_findings(stdout, odd)
    elif odd:
        print_findings(stderr, odd)
    if options.declare and survey.root.count:
        sys.stdout.buffer.write(declaration(survey).encode())  # Python source is UTF-8
    return ODD_SAMPLES if odd or survey.incomplete else 0


@contextlib.contextmanager
def _stdout_to_stderr() -> Generator[None]:
    """What the dataset prints, from any process or library, must not end up in the report."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
