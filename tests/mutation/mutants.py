"""Asks mutmut for a file's mutants, and gives each a name that outlasts edits to other lines."""

import ast
from collections import Counter
from dataclasses import dataclass
from difflib import unified_diff
from hashlib import sha256
from pathlib import Path

import libcst
from mutmut.mutation.file_mutation import Mutation, combine_mutations_to_source, create_mutations


@dataclass(frozen=True)
class Mutant:
    name: str  # The module, the function, and a hash of the line and of the change to it.
    path: Path
    module: libcst.Module
    mutation: Mutation
    statement: range  # The lines of the statement that it changes.

    def diff(self) -> str:
        mutated = self.module.deep_replace(self.mutation.original_node, self.mutation.mutated_node)
        before, after = self.module.code.splitlines(), mutated.code.splitlines()
        return "\n".join(unified_diff(before, after, *[str(self.path)] * 2, n=1, lineterm=""))


def mutants_of(path: Path) -> list[Mutant]:
    source = path.read_text()
    module, mutations, _, _ = create_mutations(str(path), source)
    lines, seen, mutants = source.splitlines(), Counter(), []
    statements = [each for each in ast.walk(ast.parse(source)) if isinstance(each, ast.stmt)]
    spans = [range(each.lineno, each.end_lineno + 1) for each in statements]
    for mutation in mutations:
        function = mutation.contained_by_top_level_function
        if not isinstance(function, libcst.FunctionDef):
            continue  # mutmut can switch between versions of a function, and of nothing else.
        number, column = mutation.source_span.start_line, mutation.source_span.start_column
        line, statement = lines[number - 1], min((at for at in spans if number in at), key=len)
        new = module.code_for_node(mutation.mutated_node)
        change = function.name.value, line[:column].split(), line[column:].split(), new.split()
        seen[repr(change)] += 1  # A function may have the same line twice.
        digest = sha256(repr((change, seen[repr(change)])).encode()).hexdigest()[:8]
        name = f"{_module_name(path)}.{function.name.value}.{digest}"
        mutants.append(Mutant(name, path, module, mutation, statement))
    return mutants


def sample(mutants: list[Mutant], size: int | None, seed: int) -> list[Mutant]:
    """Ranks them by a hash, so that an edit changes little of the sample, and a move nothing."""
    ranked = sorted(mutants, key=lambda each: sha256(f"{seed} {each.name[-8:]}".encode()).digest())
    chosen = {each.name for each in ranked[:size]}
    return [each for each in mutants if each.name in chosen]


def plant(mutants: list[Mutant]) -> dict[str, str]:
    """Rewrites one file to hold these mutants of it, which must be in the file's order.

    Each does nothing until it is selected. Returns, by name, the selector that mutmut gave it.
    """
    path, module = mutants[0].path, mutants[0].module
    rewritten = combine_mutations_to_source(module, [each.mutation for each in mutants])
    path.write_text(rewritten.code)
    pairs = zip(mutants, rewritten.mutant_names, strict=True)
    return {mutant.name: f"{_module_name(path)}.{name}" for mutant, name in pairs}


def _module_name(path: Path) -> str:
    return ".".join(path.with_suffix("").parts).removesuffix(".__init__")
