"""Writes the stubs of the blocking classes, which editors read. Run it with `make stubs`.

A stub is its module without the bodies. Each member that wraps one of an async class has the
signature and docstring of that one.
"""

import ast
import importlib
import inspect
import re
import subprocess
from pathlib import Path

from tests.support.commands import SCRIPTS

MODULES = ("wallet.blocking.client", "wallet.blocking.wallet")
NOTICE = "# Written by `make stubs`. Edit the module beside it, or the async class.\n"


def path_of(name):
    return Path(importlib.import_module(name).__file__).with_suffix(".pyi")


def stub_of(name):
    module = importlib.import_module(name)
    tree, sources, lines = ast.parse(inspect.getsource(module)), {module: None}, []
    for kind in (node for node in tree.body if isinstance(node, ast.ClassDef)):
        if kind.name.startswith("_"):
            continue
        lines.append(f"class {kind.name}({', '.join(map(ast.unparse, kind.bases))}):")
        lines.append(docstring_of(kind))
        lines += [f"    {ast.unparse(at)}" for at in kind.body if isinstance(at, ast.AnnAssign)]
        for member_name, member in vars(getattr(module, kind.name)).items():
            # A wrapper has the module and the qualified name of what it wraps.
            method = getattr(member, "fget", member)
            if inspect.isfunction(method) or isinstance(method, classmethod):
                sources[inspect.getmodule(method)] = None
                lines += [declaration(each, member_name) for each in definitions_of(method)]
    used = set(re.findall(r"\w+", text := "\n".join(lines)))
    imports = {line for source in sources for line in imports_of(source, used, source is module)}
    return tidied("\n".join([NOTICE, *sorted(imports), text]), path_of(name))


def definitions_of(method):
    """The method's definition or, if it has overloads, those."""
    owner, name = method.__qualname__.split(".")
    tree = ast.parse(inspect.getsource(inspect.getmodule(method)))
    (kind,) = (node for node in tree.body if getattr(node, "name", None) == owner)
    *overloads, last = (node for node in kind.body if getattr(node, "name", None) == name)
    for each in overloads:
        each.body = last.body
    return overloads or [last]


def declaration(function, name):
    returned = re.sub(
        r"^AsyncGenerator\[(.*), None\]$", r"Iterator[\1]", ast.unparse(function.returns)
    )
    decorators = "".join(f"    @{ast.unparse(each)}\n" for each in function.decorator_list)
    unquoted = returned.replace("'", "")
    head = f"{decorators}    def {name}({ast.unparse(function.args)}) -> {unquoted}:"
    return f"{head}\n    {docstring_of(function)}" if ast.get_docstring(function) else f"{head} ..."


def docstring_of(node):
    return f'    """{ast.get_docstring(node, clean=False)}"""'


def imports_of(module, used, is_own):
    yield "from collections.abc import Iterator"
    for node in ast.parse(inspect.getsource(module)).body:
        if isinstance(node, ast.Import | ast.ImportFrom):
            yield ast.unparse(node)
        elif not is_own and (name := name_of(node)) in used:
            yield f"from {module.__name__} import {name}"


def name_of(node):
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0])
    return node.name if isinstance(node, ast.ClassDef) else None


def tidied(text, path):
    for command in (["check", "--select", "F401,F811,I", "--fix-only"], ["format"]):
        line = [SCRIPTS / "ruff", *command, "--quiet", "--stdin-filename", path]
        text = subprocess.check_output(line, input=text, text=True)
    return text


if __name__ == "__main__":
    for name in MODULES:
        path_of(name).write_text(stub_of(name))
