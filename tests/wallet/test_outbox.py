import pytest
from msgspec.structs import replace

from chain.transaction import Fence
from tests.support.signing import ALICE, signed, transfer
from wallet import BadInput
from wallet.delivery.outbox import Outbox
from wallet.delivery.outbox.lines import Bad, line_of, read_lines
from wallet.delivery.outbox.records import ANY_PAYMENT
from wallet.delivery.payment import Origin, errand_for
from wallet.delivery.states import State
from wallet.remote.blocking import BLOCKING, drive

CHAIN_ID = bytes(32)


@pytest.fixture
def outbox(tmp_path):
    """Each call gives another process's view."""
    return lambda: Outbox(tmp_path, CHAIN_ID, BLOCKING)


def payment(key="k", nonce=0, **fields):
    errand = errand_for(CHAIN_ID, ALICE.public, body := transfer(key=key, **fields))
    errand.add_attempt(signed(CHAIN_ID, nonce, body))
    return errand


def test_attempts_from_two_processes_are_both_kept(outbox):
    for nonce in range(2):
        drive(outbox().record([payment(nonce=nonce)]))
    (recorded,) = outbox().unsettled()
    assert sorted(attempt.nonce for attempt in recorded.attempts) == [0, 1]


def test_a_verdict_never_erases_an_attempt_that_it_did_not_know_of(outbox):
    drive((first := outbox()).record([judged := payment(nonce=0)]))
    drive(outbox().record([payment(nonce=1)]))
    drive(first.file_away([replace(judged, state=State.FAILED)]))
    assert [each.nonce for held in outbox().unsettled() for each in held.attempts] == [1]


def test_only_what_is_unsettled_stays(outbox):
    payments = [payment(str(nonce), nonce) for nonce in range(50)]
    drive(outbox().record(payments))
    drive(outbox().file_away([replace(each, state=State.DONE) for each in payments[1:]]))
    (file,) = outbox().directory.iterdir()
    assert [each.key for each in outbox().unsettled()] == ["0"] and file.stat().st_size < 1000


def test_a_fenced_out_runner_cannot_unpark_a_row(outbox):
    def row(token, state):
        errand = errand_for(
            CHAIN_ID, ALICE.public, transfer(key="pay/r/1", fence=Fence("pay/r", token))
        )
        return replace(errand, origin=Origin("r", "file", 2), state=state)

    drive(outbox().record([row(9, State.PARKED)]))
    drive(outbox().record([row(1, State.IN_DOUBT)]))
    assert [each.state for each in outbox().unsettled()] == [State.PARKED]


def test_a_line_torn_at_any_byte_is_not_taken_for_damage_and_loses_nothing_else(tmp_path):
    path, line = tmp_path / "log", line_of({"memo": "é}"})
    for end in range(2, len(line) - 1):
        path.write_bytes(line_of({"n": "1"}) + line[:end] + line_of({"n": "2"}))
        assert list(read_lines(path, dict, dict)) == [{"n": "1"}, Bad.TORN, {"n": "2"}]


def test_any_flipped_bit_or_cut_in_a_record_holds_back_what_it_concerns(outbox):
    payments = [payment(key, nonce) for nonce, key in enumerate("abc")]
    drive(outbox().record(payments))
    (path,) = outbox().directory.iterdir()
    sound, ids = path.read_bytes(), {each.id for each in payments}
    as_recorded = {each.id: each.attempts for each in outbox().unsettled()}
    flips = (
        sound[:at] + bytes([sound[at] ^ 1 << at % 8]) + sound[at + 1 :] for at in range(len(sound))
    )
    for damaged in [*flips, *(sound[:end] for end in range(0, len(sound), 7))]:
        path.write_bytes(damaged)
        kept, lost = {each.id: each.attempts for each in outbox().unsettled()}, outbox().lost()
        assert kept.items() <= as_recorded.items()
        assert ANY_PAYMENT in lost or lost.keys() == ids - kept.keys()
        assert len(damaged) < len(sound) or len(kept) >= 1


def test_a_newer_record_is_refused(outbox):
    drive(outbox().record([payment()]))
    (path,) = outbox().directory.iterdir()
    path.write_text('{"version":3,"payments":"of a new shape"}')
    with pytest.raises(BadInput, match="newer Lull"):
        outbox().unsettled()
