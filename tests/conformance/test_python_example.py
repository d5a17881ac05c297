"""`examples/python_ast.py`, against Python's own compiler."""

import ast
import dis
import symtable
import sysconfig
import types
from pathlib import Path

import pytest
import structhash as sh
from checks import assert_differ, assert_same, run_python
from packages import example

python_ast = example("python_ast")
Code = python_ast.Code

# With each of two letters in place of `?`, these are the same code.
RENAMED = [
    "def f(?, /, *rest): return ?, rest",
    "def f(*?): return g(**?)",
    "async def f(xs):\n async with g() as ?: return ?",
    "def f(): return [? for ? in a], {?: 1 for ? in b}, (? for ? in a if ?)",
    "def f(): [(? := x) for x in y]; return ?",
    "def f(?=a, y: b = b): return lambda: ?",
    "def f():\n ? = 0\n def g():\n  nonlocal ?\n  ? += 1",
    "def f():\n try: pass\n except E as ?: print(?)",
    "def f(x):\n match x:\n  case [*?] | {**?} | (1 as ?): del ?",
    "class C:\n def m(?): return ?.x",
    "def f(?):\n class C:\n  def m(self): return ?",
    "[? for ? in y]",
]
# And these are not.
SPELLED = [
    "? = 1",
    "def f(): return ?",
    "def f():\n global ?\n ? = 1",
    "def f(?):\n def g():\n  global ?\n  return ?",
    "def f():\n import ?\n return ?",
    "def f(?):\n import a.b\n return ?",
    "def f(?):\n from m import a\n return ?",
    "def f(?):\n def a(): pass\n return ?",
    "def f(?):\n type a = int\n return ?",
    "def f(?):\n def g[a](): return ?",
    "def f():\n class C:\n  ? = 1",
    "def f(?):\n class C:\n  y = ?\n  a = 1",
    "class C:\n def f(_C__?): return __a",
    "def f(*, ?): return ?",
    "def f(?=0, **rest): return ?\nf(a=1)",
    "def f(?): return ?\nf(**table)",
    "def f(?): return locals()",
    "def f(?): return eval('a')",
    "def f(?): return f'{?=}'",
    "def f(?=?): pass",
    "def f(?: ?) -> ?: pass",
    "@?\ndef f(?): pass",
    "def f(): return [? for ? in ?]",
    "def f(): [? for ? in y]; return ?",
    "def f():\n (?): int\n return ?",
    "[(? := x) for x in y]",
    "def f(a, b):\n def g():\n  nonlocal ?\n  ? = 1",
]


def both(template):
    sources = [template.replace("?", letter) for letter in "ab"]
    for source in sources:
        compile(source, "<sample>", "exec")
    return map(Code, sources)


@pytest.mark.parametrize("template", RENAMED)
def test_parameters_and_locals_rename(template):
    assert_same(*both(template))


@pytest.mark.parametrize("template", SPELLED)
def test_a_name_that_can_be_seen_counts(template):
    assert_differ(*both(template))


def test_it_prints_what_it_found():
    output = run_python(f"import runpy; runpy.run_path({python_ast.__file__!r}, None, '__main__')")
    assert output.startswith("True\nat tree.body[0]") and "'TAX'" in output


def respelled(source):
    """The example's tree, with a new name for each variable, and the old name of each new one."""
    tree, names = python_ast.with_variables(Code(source)), {}

    def spell(part):
        if isinstance(part, sh.Name):
            return names.setdefault(part.value, f"renamed{len(names)}")
        return [*map(spell, part)] if isinstance(part, list) else part

    for node in ast.walk(tree):
        vars(node).update({field: spell(part) for field, part in ast.iter_fields(node)})
    return tree, {new: old for (_, old), new in names.items()}


def assert_same_scopes(old, new, spellings):
    """Each name is in the same scope as before, by `symtable`, and only functions' are new."""

    def symbols(table, spellings):
        return {
            (spellings.get(each.get_name(), each.get_name()), each.is_global(), each.is_free())
            for each in table.get_symbols()
        }

    assert symbols(new, spellings) == symbols(old, {})
    # A module's table lists the variables of its comprehensions as global.
    if new.get_type() is not symtable.SymbolTableType.MODULE:
        assert not any(
            new.lookup(name).is_global() for name in spellings.keys() & new.get_identifiers()
        )
    for children in zip(old.get_children(), new.get_children(), strict=True):
        assert_same_scopes(*children, spellings)


def outward_steps(code):
    """What a code object does with anything but its functions' variables."""
    steps = dis.get_instructions(code)
    inner = [outward_steps(each) for each in code.co_consts if isinstance(each, types.CodeType)]
    return {(step.opname, step.argval) for step in steps if step.opcode in dis.hasname}, inner


MODULES = "argparse asyncio/tasks dataclasses enum functools symtable traceback typing"


@pytest.mark.parametrize("module", MODULES.split())
def test_renaming_the_standard_library_changes_no_scope(module):
    text = Path(sysconfig.get_path("stdlib"), f"{module}.py").read_text("utf-8")
    count = 0
    for statement in ast.parse(text).body:
        source = ast.unparse(statement)
        tree, spellings = respelled(source)
        if spellings:
            renamed = ast.unparse(tree)
            tables = (symtable.symtable(each, module, "exec") for each in (source, renamed))
            assert_same_scopes(*tables, spellings)
            old, new = (compile(each, module, "exec") for each in (source, renamed))
            assert outward_steps(old) == outward_steps(new)
            assert sh.structural_equal(Code(source), Code(renamed))
            count += len(spellings)
    assert count > 30
