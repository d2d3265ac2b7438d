"""Builds and checks the proofs of RFC 6962 Merkle trees. Checking a proof needs no tree."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256

EMPTY_ROOT = sha256().digest()

# The hash of the full subtree at (level, index), which covers 2**level leaves.
Subtrees = Callable[[int, int], bytes]


def leaf_hash(data: bytes) -> bytes:
    return sha256(b"\x00" + data).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    return sha256(b"\x01" + left + right).digest()


class Tree:
    """A tree in memory whose leaves can change, at 64 bytes a leaf.

    A node with no sibling moves up unchanged, which gives the shape that RFC 6962 asks for.
    """

    def __init__(self, leaves: bytes | bytearray = b"") -> None:
        """Builds the tree from `leaves`, which is the leaf hashes joined end to end."""
        self._levels = [bytearray(leaves)]
        while len(below := self._levels[-1]) > 32:
            level = bytearray()
            for at in range(0, len(below), 64):
                pair = below[at : at + 64]
                level += sha256(b"\x01" + pair).digest() if len(pair) == 64 else pair
            self._levels.append(level)

    @property
    def size(self) -> int:
        return len(self._levels[0]) // 32

    @property
    def root(self) -> bytes:
        return bytes(self._levels[-1]) or EMPTY_ROOT

    def subtree(self, level: int, index: int) -> bytes:
        return bytes(self._levels[level][32 * index : 32 * index + 32])

    def update(self, leaves: Mapping[int, bytes], size: int) -> None:
        """Resizes the tree to `size` leaves and sets `leaves`, which must include every new one."""
        changed = set(leaves)
        if size != self.size:
            self._resize(size)
            changed.add(size - 1)
        below = self._levels[0]
        for index, leaf in leaves.items():
            below[32 * index : 32 * index + 32] = leaf
        for level in self._levels[1:]:
            changed = {index >> 1 for index in changed}
            for index in changed:
                at = 32 * index
                pair = below[2 * at : 2 * at + 64]
                level[at : at + 32] = sha256(b"\x01" + pair).digest() if len(pair) == 64 else pair
            below = level

    def _resize(self, size: int) -> None:
        height = max(size - 1, 0).bit_length() + 1
        del self._levels[height:]
        self._levels += [bytearray() for _ in range(height - len(self._levels))]
        for level in self._levels:
            del level[32 * size :]
            level += bytes(32 * size - len(level))
            size = (size + 1) // 2


def tree_of(leaves: Iterable[bytes]) -> Tree:
    """Returns the tree over leaves that are not hashed yet."""
    return Tree(b"".join(map(leaf_hash, leaves)))


def with_leaves(subtrees: Subtrees, leaves: Mapping[int, bytes]) -> Subtrees:
    """Returns a view of a tree with these leaves replaced. The tree itself is unchanged."""
    replaced = sorted(leaves)

    def subtree(level: int, index: int) -> bytes:
        if bisect_left(replaced, index << level) == bisect_left(replaced, (index + 1) << level):
            return subtrees(level, index)
        if level == 0:
            return leaves[index]
        return node_hash(subtree(level - 1, 2 * index), subtree(level - 1, 2 * index + 1))

    return subtree


def range_root(subtrees: Subtrees, start: int, end: int) -> bytes:
    """Returns the root of leaves `start` to `end - 1`, which must form one subtree."""
    size = end - start
    if size & (size - 1) == 0:
        return subtrees(size.bit_length() - 1, start // size)
    middle = start + _left_size(size)
    return node_hash(range_root(subtrees, start, middle), range_root(subtrees, middle, end))


def inclusion_proof(subtrees: Subtrees, index: int, size: int) -> list[bytes]:
    """Returns the path from a leaf up to the root of the first `size` leaves, for `is_included`."""
    return [range_root(subtrees, *sibling) for sibling in _siblings(index, size)]


def consistency_proof(subtrees: Subtrees, old_size: int, new_size: int) -> list[bytes]:
    """Returns the proof that the first `new_size` leaves extend the first `old_size`."""
    if old_size == new_size:
        return []
    start, siblings = _last_shared_subtree(old_size, new_size)
    shared = [(start, old_size)] if start else []  # Otherwise it is the old root, which is known.
    return [range_root(subtrees, *span) for span in shared + siblings]


def subset_proof(subtrees: Subtrees, indexes: Sequence[int], size: int) -> list[bytes]:
    """Returns the roots of the largest subtrees with none of these leaves, left to right."""
    return [range_root(subtrees, *gap) for gap in _gaps(sorted(indexes), 0, size)]


def are_included(
    leaves: Mapping[int, bytes], size: int, proof: Sequence[bytes], root: bytes
) -> bool:
    """Returns whether these leaf hashes, by index, lead to the root with their `subset_proof`.

    It costs little more than a hash for each.
    """
    indexes = sorted(leaves)
    if not indexes or indexes[0] < 0 or indexes[-1] >= size:
        return False
    gaps = _gaps(indexes, 0, size)
    if len(proof) != len(gaps) or not _are_hashes(*leaves.values(), *proof):
        return False
    given = dict(zip(gaps, proof, strict=True))
    if not given:
        return Tree(b"".join(leaves[index] for index in indexes)).root == root

    def root_of(start: int, end: int) -> bytes:
        if node := given.get((start, end)):
            return node
        if end - start == 1:
            return leaves[start]
        middle = start + _left_size(end - start)
        return node_hash(root_of(start, middle), root_of(middle, end))

    return root_of(0, size) == root


def is_included(leaf: bytes, index: int, size: int, proof: Sequence[bytes], root: bytes) -> bool:
    """Returns whether a leaf hash stands at `index` in the tree with this size and root."""
    if not 0 <= index < size:
        return False
    siblings = _siblings(index, size)
    if len(proof) != len(siblings) or not _are_hashes(leaf, *proof):
        return False
    node = leaf
    for (start, _), sibling in zip(siblings, proof, strict=True):
        node = node_hash(sibling, node) if start < index else node_hash(node, sibling)
    return node == root


def is_consistent(
    old_size: int, old_root: bytes, new_size: int, new_root: bytes, proof: Sequence[bytes]
) -> bool:
    """Returns whether the old tree's leaves are the first leaves of the new one."""
    if not 0 < old_size <= new_size:
        return False
    if old_size == new_size:
        return not proof and old_root == new_root
    shared_start, siblings = _last_shared_subtree(old_size, new_size)
    nodes = list(proof) if shared_start else [old_root, *proof]
    if len(nodes) != len(siblings) + 1 or not _are_hashes(*nodes):
        return False
    old = new = nodes[0]
    for (start, _), sibling in zip(siblings, nodes[1:], strict=True):
        if start < shared_start:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return old == old_root and new == new_root


def _are_hashes(*nodes: bytes) -> bool:
    return set(map(len, nodes)) == {32}


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """Returns the ranges of leaves under each sibling on the way from a leaf up to the root."""
    width, siblings = 1, []
    while width < size:
        start = (index // width ^ 1) * width
        if start < size:  # A node with no sibling moves up unchanged.
            siblings.append((start, min(start + width, size)))
        width *= 2
    return siblings


def _gaps(indexes: Sequence[int], start: int, end: int) -> list[tuple[int, int]]:
    """Returns the ranges of the largest subtrees in `start` to `end` with none of `indexes`."""
    inside = bisect_left(indexes, end) - bisect_left(indexes, start)
    if inside in (0, end - start):
        return [] if inside else [(start, end)]
    middle = start + _left_size(end - start)
    return _gaps(indexes, start, middle) + _gaps(indexes, middle, end)


def _last_shared_subtree(old_size: int, new_size: int) -> tuple[int, list[tuple[int, int]]]:
    """Returns where the old tree's last full subtree starts, and its siblings in the new tree."""
    width = old_size & -old_size
    return old_size - width, _siblings(old_size - 1, new_size)[width.bit_length() - 1 :]


def _left_size(size: int) -> int:
    """Returns the largest power of two below `size`, which is where RFC 6962 splits a tree."""
    return 1 << ((size - 1).bit_length() - 1)
