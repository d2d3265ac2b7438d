"""A wallet trusts the key in genesis, or else the one that it was told, and never a node's word."""

import shutil
from contextlib import ExitStack, closing
from pathlib import Path

import pytest
import trio
from msgspec.structs import replace

from chain.keys import PrivateKey
from chain.proofs.checkpoint import sign_checkpoint
from node.audit.rekey import rekey
from node.store.directory import DataDirectory
from tests.support.ledgers import PAYER, SHOP, create_ledger
from tests.support.signing import address, key_of
from wallet import BadInput, CheckFailed, Client, NodeChanged, Wallet, decode, verify_receipt
from wallet.remote.api import AsyncApi
from wallet.testing.node_process import NodeProcess
from wallet.trust.validator import ToldKeys


class Scene:
    """A ledger that has paid once and was then rekeyed twice, and a thief's copy from before."""

    def __init__(self, root, stack):
        self.root, self.home = root, root / "home"
        self.real, self.thief = (NodeProcess(root / name) for name in ("real", "thief"))
        stack.callback(self.real.kill)
        stack.callback(self.thief.kill)
        data = create_ledger(root / "real" / "chain")
        self.real._options = self.thief._options = []
        self.real.start()
        with Client(self.real.url, home=self.home) as client:
            self.paid = pay(client, "before")
            self.old_receipt = client.receipt_file(self.paid.hash)
            self.old_checkpoint, self.bare = client.checkpoint, client.full_chain_id()
            self.first = f"{self.bare}.{client.genesis.validator.hex()}"
        self.real.kill()
        shutil.copytree(data, root / "thief" / "chain")
        self.between = self._rekey(data)
        self.key_between = PrivateKey(bytes.fromhex((data / "validator.key").read_text()))
        self.full = self._rekey(data)
        self.real.start()
        self.thief.start()

    def _rekey(self, data):
        return str(trio.run(rekey, DataDirectory(data), lambda height, tip_height: None))


@pytest.fixture(scope="module")
def _scene(tmp_path_factory):
    with ExitStack() as stack:
        yield Scene(tmp_path_factory.mktemp("rekeyed"), stack)


@pytest.fixture
def scene(_scene, tmp_path):
    """The default home is a copy of the one that paid before, and has been told nothing."""
    shutil.copytree(_scene.home, tmp_path / "home")
    return _scene


@pytest.fixture
def connect():
    with ExitStack() as stack:
        yield lambda node, **options: stack.enter_context(closing(Client(node.url, **options)))


def pay(client, key):
    return Wallet(client, PAYER).send(address(SHOP), 1, key=key)


def claim_key(monkeypatch, full_id):
    """Makes every node lie about its key, which it need not sign."""
    genesis = AsyncApi.genesis

    async def lie(api):
        return replace(await genesis(api), validator=full_id.partition(".")[2] or None)

    monkeypatch.setattr(AsyncApi, "genesis", lie)


def assert_stops(*calls):
    for call in calls:
        with pytest.raises(NodeChanged) as raised:
            call()
        assert raised.value.code == "other_validator"
    return str(raised.value)


def assert_signs_nothing(client):
    (journal,) = client.home.glob("journal/*/log")
    before = journal.read_bytes(), client.status().tip_height
    assert_stops(lambda: pay(client, "never"), client.audit, client.accept)
    assert (journal.read_bytes(), client.status().tip_height) == before


@pytest.mark.parametrize("lies", [False, True])
def test_a_wallet_that_was_told_nothing_stops_before_it_signs(scene, connect, monkeypatch, lies):
    if lies:
        claim_key(monkeypatch, scene.bare)
    assert_signs_nothing(client := connect(scene.real))
    words = assert_stops(client.use, lambda: client.use(chain_id=scene.bare))
    assert scene.full.partition(".")[2] not in words and client.saved is None


def test_use_ends_that_for_every_url_and_a_bare_id_never_undoes_it(scene, connect):
    connect(scene.real).use(chain_id=scene.full)
    connect(scene.real).use(chain_id=scene.bare)
    connect(scene.real).forget_saved()
    client = connect(scene.real, chain_id=scene.bare)
    assert pay(client, "before") == replace(scene.paid, already_paid=True)
    assert not pay(client, "after use").already_paid
    assert client.prove_balance(address(SHOP)).account.balance >= 2
    assert client.full_chain_id() == client.full_chain_id(scene.bare) == scene.full
    assert not client.accept().was_restored
    assert_stops(
        lambda: connect(scene.thief).use(chain_id=scene.bare),
        lambda: connect(scene.thief).use(chain_id=scene.first),
        connect(scene.thief, chain_id=scene.first).use,
    )
    assert client.full_chain_id() == scene.full


@pytest.mark.parametrize("lies", [False, True])
def test_a_node_under_the_old_key_fails_for_a_wallet_that_has_the_new(
    scene, connect, monkeypatch, tmp_path, lies
):
    (running := connect(scene.thief)).audit()
    connect(scene.real).use(chain_id=scene.full)
    if lies:
        claim_key(monkeypatch, scene.full)
    for client in (running, connect(scene.thief)):
        assert_signs_nothing(client)
        assert_stops(
            lambda client=client: client.receipt_file(scene.paid.hash),
            lambda client=client: client.prove_balance(address(SHOP)),
            lambda client=client: next(client.follow_deposits(address(SHOP))),
            lambda client=client: client.export(tmp_path / "export"),
        )
    assert not (tmp_path / "export").exists()


def test_a_checkpoint_that_was_pinned_under_the_old_key_is_checked_again(
    scene, connect, monkeypatch
):
    with Client(scene.real.url, stateless=True, chain_id=scene.full) as told:
        line_of_the_new_key = told.audit().note.splitlines()[-1]
    name, _, signature = line_of_the_new_key.rpartition(" ")
    note = f"{scene.old_checkpoint}{name} {signature[:8]}{'A' * 84}\n"
    evidence = AsyncApi.evidence

    async def with_a_false_line(api, *arguments):
        found = await evidence(api, *arguments)
        return replace(found, head=replace(found.head, checkpoint=note))

    monkeypatch.setattr(AsyncApi, "evidence", with_a_false_line)
    assert connect(scene.thief).audit().note == note
    claim_key(monkeypatch, scene.full)
    with pytest.raises(CheckFailed, match="checkpoint is false"):
        connect(scene.thief, chain_id=scene.full).audit()


def test_a_receipt_under_the_old_key_fails_for_whoever_has_the_new(scene, connect, commands):
    def verify(name, chain_id, code):
        return commands.wallet(f"verify {name} --chain-id {chain_id} --amount 1", code=code).text

    new = connect(scene.real, chain_id=scene.full).receipt_file(scene.paid.hash)
    assert verify_receipt(new, scene.full) == verify_receipt(scene.old_receipt, scene.first)
    assert (decode(new).chain_id, decode(new).fault) == (scene.full, None)
    Path("old").write_bytes(scene.old_receipt)
    Path("new").write_bytes(new)
    assert "fetch it again" in verify("old", scene.full, code=1)
    assert "CHAIN_ID.KEY" in verify("new", scene.bare, code=1)
    verify("old", scene.bare, code=0)
    connect(scene.real).use(chain_id=scene.full)
    verify("new", scene.bare, code=0)
    assert "fetch it again" in verify("old", scene.bare, code=1)
    assert "has been replaced" in verify("old", scene.first, code=1)


def test_a_thief_s_node_cannot_keep_use_from_saving_the_key(scene, connect):
    assert_stops(lambda: connect(scene.thief).use(chain_id=scene.full))
    assert_signs_nothing(client := connect(scene.thief))
    assert client.saved is None and connect(scene.real).audit()


def test_a_mistyped_key_stops_the_wallet_only_until_the_right_one_is_given(scene, connect):
    (client := connect(scene.real)).use(chain_id=scene.full)
    assert_stops(lambda: client.use(chain_id=f"{scene.bare}.{'5' * 64}"), client.audit)
    client.use(chain_id=scene.full)
    assert client.audit()


def test_use_saves_the_key_although_a_pin_fails_so_that_accept_can_follow(scene, connect):
    stolen = DataDirectory(scene.root / "thief" / "chain").key_file.read_text()
    ahead = sign_checkpoint(
        PrivateKey(bytes.fromhex(stolen)), bytes.fromhex(scene.bare), 999, b"r" * 32
    )
    for call in (
        lambda: connect(scene.thief).audit(ahead),
        lambda: connect(scene.real).use(chain_id=scene.full),
    ):
        with pytest.raises(NodeChanged, match="went back"):
            call()
    assert (client := connect(scene.real)).accept().was_restored
    assert pay(client, "after accept").outcome == "ok"


def test_a_stateless_client_s_checkpoint_binds_whoever_signed_it(scene, connect):
    def stateless(node, chain_id, checkpoint=None):
        return connect(node, stateless=True, chain_id=chain_id, checkpoint=checkpoint)

    assert_stops(
        lambda: pay(stateless(scene.real, scene.bare), "never"),
        lambda: pay(stateless(scene.thief, scene.full), "never"),
    )
    client = stateless(scene.real, scene.full, scene.old_checkpoint)
    assert pay(client, "stateless").outcome == "ok"
    now, chain_id = client.audit(), bytes.fromhex(scene.bare)
    true = sign_checkpoint(scene.key_between, chain_id, now.size, now.root)
    assert stateless(scene.real, scene.full, true).audit() == now
    forked = sign_checkpoint(scene.key_between, chain_id, now.size, bytes(32))
    with pytest.raises(NodeChanged, match="has forked"):
        stateless(scene.real, scene.full, forked).audit()
    foreign = sign_checkpoint(key_of("other"), bytes(32), now.size, now.root)
    with pytest.raises(BadInput, match="another log"):
        stateless(scene.real, scene.full, foreign).audit()


def test_damage_to_the_saved_key_never_brings_back_the_old_one(scene, connect):
    (client := connect(scene.real)).use(chain_id=scene.full)
    (path,) = client.home.glob("pins/validator-*")
    good = path.read_bytes()
    for at in range(len(good)):
        path.write_bytes(good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
        with pytest.raises(BadInput):
            client.full_chain_id(scene.bare)
    path.write_bytes(b"")
    with pytest.raises(BadInput, match="is damaged"):
        connect(scene.thief).accept()
    client.use(chain_id=scene.full)
    assert path.read_bytes() == good


def test_a_running_program_that_cannot_reach_the_saved_key_does_not_trust_the_old_one(tmp_path):
    running, chain_id = ToldKeys(tmp_path, bytes(32)), bytes(32)
    assert running.trusted() is None
    ToldKeys(tmp_path, chain_id).save(new := key_of("new").public)
    (pins := tmp_path / "pins").rename(tmp_path / "moved")
    pins.symlink_to(pins)  # Even root cannot follow this. It stands for EACCES or EIO.
    with pytest.raises(BadInput):
        running.trusted()
    pins.unlink()
    (tmp_path / "moved").rename(pins)
    assert running.trusted() == new
