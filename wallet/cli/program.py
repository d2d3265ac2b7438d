"""The `lull-wallet` command, which parses arguments, calls the library and prints the answer."""

import atexit
import gc
import io
import re
import sys
from importlib import import_module

import click

from wallet.cli.output import show_error
from wallet.errors import BadInput, LullError

# Each command's module, under its heading in --help. A module is imported only when one of its
# commands is run, so that they start quickly.
_COMMANDS_BY_TASK = {
    "Every day": {
        "send": "paying",
        "balance": "queries",
        "history": "books",
        "contact": "contacts",
        "payment": "paying",
        "refund": "paying",
        "split": "paying",
        "hold": "holds",
    },
    "Set up once": {
        "use": "use",
        "key": "keys",
        "signers": "signers",
    },
    "Pay many people": {
        "payout": "payout",
        "review": "review",
    },
    "Books and proofs": {
        "balances": "books",
        "journal": "books",
        "receipt": "proofs",
        "verify": "proofs",
        "audit": "proofs",
        "export": "proofs",
    },
    "Sign now, send later": {
        "sign": "signing",
        "approve": "signers",
        "submit": "signing",
        "decode": "signing",
    },
    "Look at the chain": {
        "status": "queries",
        "watch": "queries",
        "tx": "attempts",
        "explain": "attempts",
        "block": "queries",
        "pool": "queries",
    },
    "For programs and tests": {
        "lease": "leases",
        "dev": "dev",
    },
}
_MODULES = {name: module for task in _COMMANDS_BY_TASK.values() for name, module in task.items()}
_INTERRUPTED = 130


class _LazyGroup(click.Group):
    """A group that imports each command on demand, and lists the commands by task."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return _command(cmd_name) if cmd_name in _MODULES else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for task, names in _COMMANDS_BY_TASK.items():
            with formatter.section(task):
                formatter.write_dl(
                    [(name.ljust(width), _command(name).get_short_help_str(100)) for name in names]
                )


def _command(name: str) -> click.Command:
    command: click.Command = getattr(import_module(f"wallet.cli.{_MODULES[name]}"), name)
    return command


@click.group(
    cls=_LazyGroup,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="Exit codes: 0 done, 1 failed or not paid, 2 bad input, 3 not known yet (the payment "
    "may still go through), 4 the node could not be reached.",
)
@click.version_option(package_name="lullchain")
def cli() -> None:
    """Make payments on a Lull chain, look them up, and prove them.

    Options go after the command's name. WHO is a signing key's name, a contact, an address or, on a
    dev chain, a dev account such as alice. To try it, run `lull-node start --dev` in another
    terminal.

    \b
    Examples:
      lull-wallet send 5 --from alice --to bob
      lull-wallet balance bob
    """


def main() -> None:
    """Runs the command, and turns any error into a message and an exit code."""
    # Garbage collection at exit would take a sixth of a quick command's time, and the default
    # threshold would scan a large payout's rows again and again.
    atexit.register(gc.freeze)
    gc.set_threshold(50_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(cli.main(prog_name="lull-wallet", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except click.UsageError as error:
        failure: LullError = _as_bad_input(error)
    except LullError as error:
        failure = error
    except OSError as error:
        failure = LullError(f"{error.filename or 'A file'}: {error.strerror}.", code="file_error")
    show_error(failure, as_json="--json" in sys.argv)
    sys.exit(failure.exit_code)


def _as_bad_input(error: click.UsageError) -> BadInput:
    if isinstance(error, click.NoSuchOption) and re.match(r"-[0-9.]", error.option_name):
        return BadInput("An amount or a number here cannot be negative.")
    if isinstance(error, click.NoSuchOption) and error.ctx and not error.ctx.parent:
        return BadInput(f"Options such as {error.option_name} go after the command's name.")
    # Stray arguments are not repeated: they may be a phrase or a password.
    message = re.sub(r"(?s)(extra arguments?) \(.*\)", r"\1.", error.format_message())
    command = error.ctx.command_path if error.ctx else "lull-wallet"
    sentence = " ".join(message.split())
    sentence += "" if sentence.endswith((".", "?", ")")) else "."
    return BadInput(f"{sentence} See `{command} --help`.")
