"""Pays a whole file exactly once, for blocking code."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from chain.text.display import counted
from wallet.blocking.wallet import Wallet
from wallet.journal.on_disk import using_home
from wallet.payout.changed_labels import check_labels_are_as_paid
from wallet.payout.duplicate_runs import (
    check_is_no_duplicate_run,
    check_no_other_sender_paid,
    remember_sender,
)
from wallet.payout.plan import compare
from wallet.payout.reader.rows import read_payout, run_name
from wallet.payout.run import DEFAULT_TIMEOUT_SECONDS, Run
from wallet.remote.blocking import drive

_LONGEST_CONNECT_SECONDS = 10


class Payout:
    """One attempt to pay a CSV or .xlsx file. Creating it reads the file and pays nothing.

    `file` is what was read, and `plan` says which rows are paid already and which are due. `run`
    names the payout, and a later attempt must use the same name. `timeout` is how long to go on
    without progress. `again` pays rows that another run or signing key has paid. `released` holds
    the ids of parked rows to try again. `reading` takes the options of `lull-wallet payout` that
    say how to read the file, such as `amount_column`, `only` and `ignore_columns`.
    """

    def __init__(
        self,
        wallet: Wallet,
        path: str | Path,
        run: str,
        *,
        again: bool = False,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
        released: Collection[str] = (),
        **reading: Any,
    ) -> None:
        run, self._home = run_name(run), wallet.client.home
        wallet.client.connect(min(timeout, _LONGEST_CONNECT_SECONDS))
        chain, sender = wallet.client.chain(), wallet.address
        self.wallet = wallet
        self.released = released
        self.file = read_payout(Path(path), run, chain.names, chain.genesis.decimals, **reading)
        self.plan = drive(compare(chain, sender, self.file, timeout, released))
        check_labels_are_as_paid(chain, sender, self.file, self.plan)
        if not again:
            drive(check_is_no_duplicate_run(chain, sender, self.file, self.plan, timeout))
            drive(check_no_other_sender_paid(chain, sender, self.file, self.plan, timeout))
        self._chain = chain
        self._timeout = timeout
        self._run: Run | None = None

    def ignore_unread_columns(self) -> None:
        """Notes that a person has seen the values in `file.reading.unread`, and agreed to go on."""
        self.file = self.file.with_unread_columns_seen()

    def start(self) -> Run:
        """Unlocks the signing key, and returns the object that will hold each row's result."""
        if not self._run:
            self.file.check_has_no_unread_column()
            chain, due = self._chain, self.plan.due
            total = chain.coins(sum(row.amount for row in due))
            signer = drive(
                self.wallet.core.signer(f"pay {counted(len(due), 'row')}, {total:f} in all")
            )
            if due:
                with using_home(self._home):
                    remember_sender(chain, self.wallet.address, self.file.run)
            self._run = Run(chain, signer, self.file, self._timeout, self.released)
        return self._run

    def pay(self) -> Run:
        """Pays the rows that are due. After any error, a new `Payout` of the same run is safe."""
        drive((run := self.start()).pay(self.plan))
        return run
