"""Takes a signed transaction or a receipt apart, field by field. It needs no node."""

from collections.abc import Iterator
from hashlib import sha256
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from chain.address import format_address
from chain.block import is_signed_by_validator, parse_header
from chain.encoding import Malformed, encode
from chain.encoding import decode as decode_cbor
from chain.genesis import Genesis
from chain.identity import Identity
from chain.keys import is_signed_by
from chain.proofs.receipts import (
    MAX_PROOF_BYTES,
    RECEIPT_LABEL,
    ApprovedReceiptProof,
    BadProof,
    check_receipt,
    named_validator,
    read_receipt,
)
from chain.text.display import format_time
from chain.transaction import KINDS, Transaction, parse_transaction, signature_claims
from wallet.errors import BadInput, checking

_PUBLIC_KEYS = ("sender", "to", "payer", "validator", "fee_account", "key", "keys")
_TIMES = ("expires_ms", "time_ms")


class DecodedField(Struct, frozen=True):
    """One field. `name` is a path such as `body.amount`, and `cbor` its encoded bytes in hex."""

    name: str
    value: str
    cbor: str


class Decoded(Struct, frozen=True):
    """What a file holds, and whether its signatures are good.

    A receipt is checked only against the chain that it names itself, which anyone can make up. Use
    `verify_receipt` with a chain id that you trust before you believe one. If it names a later
    validator than genesis does, `chain_id` is `CHAIN_ID.KEY`, and anyone can make up that key too.
    """

    kind: Literal["transaction", "receipt"]
    hash: str
    chain_id: str
    fields: list[DecodedField]
    signatures: dict[str, bool]  # Whether each holds, by the name of its field.
    fault: str | None  # Why the file is not valid, or None if it is.


def decode(data: bytes) -> Decoded:
    """Returns the fields of a signed transaction or of a receipt. Raises `BadInput` if neither."""
    if not isinstance(data, bytes):
        raise BadInput(
            f"A signed transaction or a receipt is bytes, and not {type(data).__name__}."
        )
    if not data[1:].startswith(encode(RECEIPT_LABEL)):
        with checking("This is no signed transaction and no receipt, and it"):
            signed = parse_transaction(data)
        signatures = _signatures(signed)
        fault = None if all(signatures.values()) else "the sender's signature is bad"
        names = signed.hash.hex(), signed.chain_id.hex()
        return Decoded("transaction", *names, [*_fields(signed)], signatures, fault)
    if len(data) > MAX_PROOF_BYTES:
        raise BadInput(f"A receipt has at most {MAX_PROOF_BYTES:,} bytes, and this has more.")
    with checking("The receipt"):
        return _decode_receipt(data)


def _decode_receipt(data: bytes) -> Decoded:
    try:
        proof = read_receipt(data)
    except BadProof as error:
        raise Malformed(str(error)) from None
    genesis, chain_id = decode_cbor(proof.genesis, Genesis), sha256(proof.genesis).digest()
    signed = parse_transaction(proof.transaction)
    fields = [*_leaves("label", proof.label), *_leaves("version", proof.version)]
    fields += _leaves("genesis", genesis)
    signatures, validator = {}, named_validator(proof)
    for number, (raw, signature) in enumerate(proof.headers):
        block, name = parse_header(raw, signature), f"headers.{number}"
        fields += [*_leaves(name, block.header), *_leaves(f"{name}.signature", signature)]
        signatures[f"{name}.signature"] = is_signed_by_validator(
            block, validator or genesis.validator
        )
    fields += [*_leaves("index", proof.index), *_leaves("path", proof.path)]
    fields += [*_fields(signed, "transaction."), *_leaves("outcome", proof.outcome)]
    signatures |= _signatures(signed, "transaction.")
    for number, raw in enumerate(proof.changes if isinstance(proof, ApprovedReceiptProof) else ()):
        fields += _fields(change := parse_transaction(raw), prefix := f"changes.{number}.")
        signatures |= _signatures(change, prefix)
    fields += _leaves("validator", validator) if validator else ()
    try:
        check_receipt(data, chain_id, validator)
        fault = None
    except (BadProof, Malformed) as error:
        fault = str(error)
    return Decoded(
        "receipt", signed.hash.hex(), str(Identity(chain_id, validator)), fields, signatures, fault
    )


def _fields(signed: Transaction, prefix: str = "") -> Iterator[DecodedField]:
    for name in ("version", "chain_id", "sender", "nonce", "expires_ms"):
        yield from _leaves(prefix + name, getattr(signed, name))
    kind = signed.body.kind
    yield DecodedField(f"{prefix}kind", f"{kind} ({KINDS[kind]})", encode(kind).hex())
    yield from _leaves(f"{prefix}body", signed.body)
    name = "approvals" if signed.approvals else "signature"
    yield from _leaves(prefix + name, getattr(signed, name))


def _signatures(signed: Transaction, prefix: str = "") -> dict[str, bool]:
    """Returns whether each signature holds, by the name of its field."""
    names = [f"approvals.{number}.signature" for number in range(len(signed.approvals))]
    claims = zip(names or ["signature"], signature_claims([signed]), strict=True)
    return {prefix + name: is_signed_by(*claim) for name, claim in claims}


def _leaves(name: str, value: object) -> Iterator[DecodedField]:
    if isinstance(value, Struct):
        for field, inner in asdict(value).items():
            yield from _leaves(f"{name}.{field}", inner)
    elif isinstance(value, list | tuple) and value:
        for number, inner in enumerate(value):
            yield from _leaves(f"{name}.{number}", inner)
    else:
        yield DecodedField(
            name, _shown(name.rstrip(".0123456789").rpartition(".")[2], value), encode(value).hex()
        )


def _shown(field: str, value: object) -> str:
    if isinstance(value, bytes):
        return format_address(value) if field in _PUBLIC_KEYS else f"{len(value)} bytes"
    if isinstance(value, int) and field in _TIMES:
        return f"{value} ({format_time(value)})"
    return "none" if value is None else repr(value)
