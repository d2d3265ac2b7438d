from base64 import b64decode
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from chain import merkle
from tests.support.vectors import vectors

LEAVES = st.lists(st.binary(max_size=4), min_size=1, max_size=70)


def slow_root(leaves):
    """RFC 6962, section 2.1, as it is written."""
    if len(leaves) < 2:
        return sha256(b"".join(b"\x00" + leaf for leaf in leaves)).digest()
    split = max(2**power for power in range(64) if 2**power < len(leaves))
    return sha256(b"\x01" + slow_root(leaves[:split]) + slow_root(leaves[split:])).digest()


def proof_of(case):
    return [b64decode(node) for node in case["proof"] or []]


def test_roots_match_the_vectors():
    cases = vectors("rfc6962_roots")
    leaves = [bytes.fromhex(leaf) for leaf in cases["leaves"]]
    assert [merkle.tree_of(leaves[:size]).root.hex() for size in range(9)] == cases["roots"]


def test_inclusion_verdicts_match_the_vectors():
    for case in vectors("rfc6962_inclusion"):
        leaf, root = b64decode(case["leafHash"] or ""), b64decode(case["root"] or "")
        verdict = merkle.is_included(leaf, case["leafIdx"], case["treeSize"], proof_of(case), root)
        assert verdict != case["wantErr"], case["file"]


def test_consistency_verdicts_match_the_vectors():
    for case in vectors("rfc6962_consistency"):
        old, new = b64decode(case["root1"] or ""), b64decode(case["root2"] or "")
        verdict = merkle.is_consistent(case["size1"], old, case["size2"], new, proof_of(case))
        assert verdict != case["wantErr"], case["file"]


@given(st.data())
def test_a_tree_that_grows_shrinks_and_changes_keeps_the_slow_root(data):
    leaves, tree = [], merkle.Tree()
    for _ in range(5):
        size = data.draw(st.integers(0, 40))
        edited = data.draw(st.sets(st.integers(0, 40), max_size=4))
        changed = {at for at in range(size) if at >= len(leaves) or at in edited}
        leaves = [
            data.draw(st.binary(max_size=2)) if at in changed else leaves[at] for at in range(size)
        ]
        tree.update({at: merkle.leaf_hash(leaves[at]) for at in changed}, size)
        assert tree.root == merkle.tree_of(leaves).root == slow_root(leaves)


@given(LEAVES, st.data())
def test_proofs_hold_and_no_altered_one_does(leaves, data):
    tree, size, root = merkle.tree_of(leaves), len(leaves), slow_root(leaves)
    index = data.draw(st.integers(0, size - 1))
    leaf, old_root = merkle.leaf_hash(leaves[index]), slow_root(leaves[: index + 1])
    for proof, check in (
        (
            merkle.inclusion_proof(tree.subtree, index, size),
            lambda path: merkle.is_included(leaf, index, size, path, root),
        ),
        (
            merkle.consistency_proof(tree.subtree, index + 1, size),
            lambda path: merkle.is_consistent(index + 1, old_root, size, root, path),
        ),
    ):
        assert check(proof)
        assert not check([*proof, root])
        for at in range(len(proof)):
            assert not check([*proof[:at], bytes(32), *proof[at + 1 :]])
            assert not check([*proof[:at], *proof[at + 1 :]])


@pytest.mark.parametrize("size", [0, 1, 2, 3, 4, 5])
def test_a_tree_that_shrinks_keeps_no_more_than_one_built_afresh(size):
    leaves = [bytes([number]) for number in range(9)]
    tree = merkle.tree_of(leaves)
    tree.update({}, size)
    assert vars(tree) == vars(merkle.tree_of(leaves[:size]))


def test_no_leaf_is_included_outside_the_tree():
    leaf = merkle.leaf_hash(b"only")
    verdicts = [merkle.is_included(leaf, index, 1, [], leaf) for index in (-1, 0, 1)]
    assert verdicts == [False, True, False]


def test_a_log_extends_neither_a_longer_one_nor_an_empty_one():
    root = merkle.leaf_hash(b"only")
    verdicts = [merkle.is_consistent(old_size, root, 1, root, []) for old_size in (0, 1, 2)]
    assert verdicts == [False, True, False]


def test_a_view_with_a_replaced_leaf_reads_only_the_siblings_on_its_path():
    leaves, reads = [bytes([number]) for number in range(8)], []
    tree = merkle.tree_of(leaves)

    def subtree(*at):
        reads.append(at)
        return tree.subtree(*at)

    view = merkle.with_leaves(subtree, {2: merkle.leaf_hash(b"new")})
    assert view(3, 0) == slow_root([*leaves[:2], b"new", *leaves[3:]])
    assert reads == [(1, 0), (0, 3), (2, 1)]


def test_a_proof_reads_only_a_logarithm_of_the_log():
    reads = []
    merkle.consistency_proof(lambda *at: reads.append(at) or bytes(32), 333_333_333, 10**9 - 1)
    assert len(reads) <= 2 * 30


@given(LEAVES, st.data())
def test_a_proof_of_many_leaves_holds_and_no_altered_one_does(leaves, data):
    tree, size = merkle.tree_of(leaves), len(leaves)
    indexes = data.draw(st.lists(st.integers(0, size - 1), min_size=1, unique=True))
    chosen = {index: merkle.leaf_hash(leaves[index]) for index in indexes}
    proof, root = merkle.subset_proof(tree.subtree, indexes, size), slow_root(leaves)
    assert merkle.are_included(chosen, size, proof, root)
    lies = [({**chosen, index: bytes(32)}, proof) for index in (*indexes, -1, size)]
    lies += [(chosen, [*proof[:at], bytes(32), *proof[at + 1 :]]) for at in range(len(proof) + 1)]
    lies += [(chosen, proof[:count]) for count in range(len(proof))]
    for shown, path in [*lies, ({}, [root])]:
        assert not merkle.are_included(shown, size, path, root)


def test_a_proof_of_every_leaf_is_empty():
    leaves = {at: merkle.leaf_hash(bytes([at])) for at in range(3)}
    root = slow_root([bytes([at]) for at in range(3)])
    assert merkle.are_included(leaves, 3, [], root)
    assert not merkle.are_included(leaves, 3, [root], root)


def test_a_node_that_is_not_as_long_as_a_hash_proves_nothing():
    leaf, short = merkle.leaf_hash(b"leaf"), bytes(31)
    root = merkle.node_hash(leaf, short)
    assert not merkle.is_included(leaf, 0, 2, [short], root)
    assert not merkle.is_included(short, 1, 2, [leaf], root)
    assert not merkle.are_included({0: leaf}, 2, [short], root)
    assert not merkle.are_included({1: short}, 2, [leaf], root)
    assert not merkle.is_consistent(1, leaf, 2, root, [short])


@pytest.mark.parametrize("old_size", [2**60 + 1, 2**60 + 3])
def test_a_log_may_be_longer_than_a_float_can_count(old_size):
    def subtree(level, index):
        """All the leaves are equal, so each level has one hash."""
        return merkle.node_hash(*2 * [subtree(level - 1, 0)]) if level else bytes(32)

    old, new = (merkle.range_root(subtree, 0, size) for size in (old_size, old_size + 1))
    proof = merkle.consistency_proof(subtree, old_size, old_size + 1)
    assert merkle.is_consistent(old_size, old, old_size + 1, new, proof)
