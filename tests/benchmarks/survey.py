"""Every command, library call and page, on a real ledger that has been used for everything."""

import asyncio
import itertools
import random
import shlex
import subprocess
import time
import urllib.request
from collections import deque
from hashlib import sha256
from statistics import median

from chain.address import format_address
from tests.benchmarks.rig import recipient, sender
from wallet import AsyncClient, AsyncWallet, Client, Order, Wallet, verify_receipt

MEMOS = ["", "rent, March", "Rückzahlung für Kühlschrank", "山田さんへのお礼", "=SUM(A1) " * 20]
PARK = "payout parked.csv --run parked --yes"

# In order, since some use what an earlier one made. {n} differs on each repeat.
COMMANDS = """
    --help
    use
    status payer
    balance
    balance shop --prove
    history
    history --csv
    history shop --out statement-{n}.csv --timezone Europe/Berlin
    balances
    journal --format hledger
    journal --format csv --out journal-{n}.csv
    block {height}
    pool
    tx {hash}
    explain {hash}
    receipt {hash} --out {n}.receipt
    verify {n}.receipt --chain-id {chain_id}
    audit
    audit --accept
    key list
    key new spare-{n}
    key remove spare-{n} --yes
    contact list
    contact add 'New {n}' {stranger}
    contact remove 'New {n}'
    contact import contacts.csv
    send 1 --to 'MITGLIED MÜLLER 3' --key send-{n}
    payment send-{n}
    refund {hash} --from shop
    split shop=1 {stranger}=2
    hold place 1 --to shop --ttl 60 --key hold-{n}
    hold settle hold-{n} 1 --payer payer --from shop
    hold list
    sign 1 --to shop --out {n}.tx
    submit {n}.tx --dry-run
    submit {n}.tx
    lease acquire job-{n}
    lease show
    payout rows.csv --run run-{n} --dry-run --again
    payout rows.csv --run run-{n} --yes --again --results results-{n}.csv
    payout rows.csv --run run-{n} --yes
    review list
    review cancel --key never-{n}
    review log
"""
PAGES = """
    /
    /pool
    /block/0
    /block/{height}
    /tx/{hash}
    /tx/{hash}/receipt
    /search?q={hash:.12}
    /account/{payer}
    /account/{payer}?after=0
    /account/{payer}/holds
    /account/{payer}/leases
    /account/{fees}
    /metrics
    /openapi.json
"""


class Survey:
    """`size` is the number of transfers. Holds, leases, contacts and the rest grow with it."""

    def __init__(self, scripts, url, directory, size):
        self._scripts, self._url, self._directory, self._size = scripts, url, directory, size
        self._client = Client(url, home=directory / "home")
        self._payer, self._shop = (Wallet(self._client, sender(at)) for at in (0, 1))
        self._members = [format_address(recipient(at)) for at in range(size // 5)]
        self._chance = random.Random(size)

    def times_ms(self, repeat):
        """By name. Each is a median."""
        self._set_up_the_home()
        names, samples = self._use_the_ledger(), {}
        for n in range(repeat):
            for name, work in self._work({**names, "n": n}):
                began = time.perf_counter()
                work()
                samples.setdefault(name, []).append(1000 * (time.perf_counter() - began))
        return {name: median(each) for name, each in samples.items()}

    def _set_up_the_home(self):
        (self._directory / "password").write_text("password")
        for at, name in enumerate(("payer", "shop")):
            self._client.keystore.add(name, sha256(b"sender %d" % at).digest(), "password")
        self._client.use(sender="payer")
        names = [f"Mitglied Müller {at}" for at in range(len(self._members))]
        self._save("contacts.csv", "name;address", zip(names, self._members, strict=True))
        self._client.import_contacts(self._directory / "contacts.csv")
        self._save("rows.csv", "to;amount", ((name, 1) for name in names[::5]))
        self._save("parked.csv", "to;amount", ((name, 10**7) for name in names[::10]))

    def _use_the_ledger(self):
        chance, size, shop = self._chance, self._size, self._shop.address
        orders = [
            Order(chance.choice([shop, chance.choice(self._members)]), "0.25", chance.choice(MEMOS))
            for _ in range(size)
        ]
        paid = [each for each in self._payer.send_batch(orders) if each.to == shop]
        asyncio.run(self._other_kinds())
        for _ in range(size // 50):
            self._payer.send(shop, 1)
        self._command(PARK, exit_code=1)
        return {
            "hash": (middle := paid[len(paid) // 2]).hash,
            "key": middle.key,
            "height": middle.height,
            "chain_id": self._client.genesis.chain_id.hex(),
            "payer": self._payer.address,
            "fees": format_address(self._client.genesis.fee_account),
            "stranger": format_address(recipient(10**7)),
        }

    async def _other_kinds(self):
        async def work(wallet, numbers):
            while (number := next(numbers)) < self._size // 20:
                await wallet.hold("shop", 1, ttl=3600, key=f"booking/{number}")
                await wallet.split(dict.fromkeys(self._chance.sample(self._members, 5), 1))
                await wallet.lease(f"worker/{number}", 3600)

        async with AsyncClient(self._url, home=self._client.home) as client:
            wallet, numbers = AsyncWallet(client, sender(0)), itertools.count()
            await asyncio.gather(*(work(wallet, numbers) for _ in range(50)))

    def _work(self, names):
        for line in map(str.strip, COMMANDS.strip().splitlines()):
            yield f"lull-wallet {line}", lambda line=line: self._command(line.format(**names))
        for path in PAGES.split():
            yield f"GET {path}", lambda path=path: self._get(path.format(**names))
        yield from self._calls(names).items()

    def _calls(self, names):
        client, payer, shop, n = self._client, self._payer, self._shop, names["n"]
        receipt = self._directory / f"{n}.receipt"
        return {
            "status()": client.status,
            "balance()": payer.balance,
            "prove_balance()": lambda: client.prove_balance("shop"),
            "audit()": client.audit,
            "wait()": lambda: client.wait(names["hash"]),
            "payment()": lambda: payer.payment(names["key"]),
            "verify_receipt()": lambda: verify_receipt(receipt.read_bytes(), names["chain_id"]),
            "send()": lambda: payer.send("Mitglied Müller 3", 1, key=f"call/{n}"),
            "send(), a repeat": lambda: payer.send("Mitglied Müller 3", 1, key=f"call/{n}"),
            "split()": lambda: payer.split(dict.fromkeys(self._members[:10], 1)),
            "hold()": lambda: payer.hold("shop", 2, ttl=60, key=f"stay/{n}"),
            "settle()": lambda: shop.settle("payer", f"stay/{n}", 1),
            "refund()": lambda: shop.refund(names["hash"]),
            "cancel()": lambda: payer.cancel(f"never/{n}"),
            "lease(), and its release": lambda: payer.lease("call").release(),
            "history(), the first": lambda: next(payer.history()),
            "history(), all": lambda: deque(payer.history(), 0),
            "deposits(), all": lambda: deque(client.deposits("shop"), 0),
            "holds(), all": lambda: deque(client.holds("shop"), 0),
            "statement(), all": lambda: deque(client.statement("payer"), 0),
            "balances(), all": lambda: deque(client.balances(), 0),
            "journal(), all": lambda: deque(client.journal(), 0),
            "events(), the first": lambda: next(client.events(names["height"] - 1)),
            "contacts()": client.contacts,
        }

    def _command(self, line, exit_code=0):
        settings = {"LULL_HOME": "home", "LULL_PASSWORD_FILE": "password", "LULL_NODE": self._url}
        command = [self._scripts / "lull-wallet", *shlex.split(line)]
        ran = subprocess.run(
            command, cwd=self._directory, env=settings, capture_output=True, check=False
        )
        if ran.returncode != exit_code:
            raise AssertionError(f"{line}: {ran.stderr.decode()}")

    def _get(self, path):
        with urllib.request.urlopen(self._url + path) as answer:
            answer.read()

    def _save(self, name, header, rows):
        lines = (f"{one};{other}\n" for one, other in rows)
        (self._directory / name).write_text(f"{header}\n{''.join(lines)}")
