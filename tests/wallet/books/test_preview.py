from pathlib import Path

from tests.support.signing import hold, settle, signed, transfer


def test_a_dry_run_shows_what_the_chain_then_does_and_sends_nothing(lull, cli):
    lull.carol.send("bob", 1, key="used")
    chain_id, carol = lull.client.genesis.chain_id, lull.carol.key
    files = {
        "ok": signed(chain_id, 0, transfer(amount=10**8, memo="rent"), carol),
        "already_applied": signed(chain_id, 1, transfer(amount=10**8, key="used"), carol),
        "insufficient_funds": signed(chain_id, 2, transfer(amount=999_998 * 10**8), carol),
        "nonce_too_high": signed(chain_id, 5, transfer(), carol),
        "expired": signed(chain_id, 0, hold(), expires_ms=1),
        "no_hold": signed(chain_id, 0, settle(1)),
        "wrong_chain": signed(bytes(32)),
    }
    for name, transaction in files.items():
        Path(name).write_bytes(transaction.raw)
    assert '1 from carol to bob  "rent"' in cli("submit ok --dry-run").out
    results = cli("submit --dry-run --json", *files, code=1).json["results"]
    assert [each["would_be"] for each in results] == [*files]
    assert (lull.client.status().tip_height, cli("review list --json").json) == (3, [])
    results = cli("submit --json", *files, code=1).json["results"]
    assert [each.get("outcome") or each["code"] for each in results] == [*files]
