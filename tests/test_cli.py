"""The `structhash` command, as a user runs it."""

import json
import os
import pty
import random
import resource
import signal
import subprocess
import sys
import termios
from pathlib import Path

import numpy as np
import onnx
import pytest
import structhash as sh
from files import write
from iree.compiler import ir as iree_ir
from onnx_runs import parse, run
from onnx_variants import disguised
from structhash.adapters.onnx import deduplicate
from structhash.adapters.onnx._protos import Protos

PARSERS = pytest.mark.parametrize("parser", ["xdsl", "iree"])

MLIR = """\
func.func private @f(%a: tensor<2xf32>) -> tensor<2xf32> {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %s = arith.addf %a, %w : tensor<2xf32>
  %t = arith.addf %a, %w : tensor<2xf32>
  %u = arith.mulf %s, %t : tensor<2xf32>
  return %u : tensor<2xf32>
}
"""
CALLER = """\
func.func @main(%a: tensor<2xf32>) -> tensor<2xf32> {
  %0 = func.call @f(%a) : (tensor<2xf32>) -> tensor<2xf32>
  %1 = func.call @g(%0) : (tensor<2xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
"""
RESOURCE = """\
%0 = arith.constant dense_resource<w> : tensor<1xi32>
{-# dialect_resources: { builtin: { w: "0x040000000N000000" } } #-}
"""


def process(*arguments, before="", **options):
    code = f"import sys\n{before}\nfrom structhash.cli import main\nsys.exit(main())"
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run([sys.executable, "-c", code, *arguments], **options)


def model(*weights, functions=""):
    names = [f"w{number}" for number in range(len(weights))]
    body = f"a = Sum(x, {', '.join(names)}) b = Neg(a) d = Neg(a) z = Mul(b, d)"
    made = parse(f"g (float[500] x) => (float[500] z) {{ {body} }} {functions}")
    for name, weight in zip(names, weights, strict=True):
        array = np.arange(500, dtype=np.float32)
        array[7] = weight
        made.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
    return made


def test_diff_of_onnx(command):
    onnx.save(model(1, 2), "a.onnx")
    onnx.save(disguised(model(1, 2), random.Random(0)), "same.onnx", save_as_external_data=True)
    onnx.save(model(1, 2.5), "b.onnx")
    assert command("diff a.onnx same.onnx") == (0, "", "")
    assert command("diff --skip-tensor-content a.onnx b.onnx") == (0, "", "")
    assert command("diff a.onnx b.onnx") == (
        1,
        "a.onnx and b.onnx differ in weight 'w1': the elements differ at index (7,)\n"
        "  left:  2.0\n  right: 2.5\n",
        "",
    )
    status, shown, _ = command("diff --json a.onnx b.onnx")
    found = json.loads(shown)["mismatch"]
    assert (status, found["weight"], found["index"], found["right"]) == (1, "w1", [7], "2.5")
    assert json.loads(command("diff --json a.onnx a.onnx")[1]) == {"equal": True, "mismatch": None}


@PARSERS
def test_diff_of_mlir(command, parser):
    saved = "\ufeff// A comment.\n\n" + MLIR.replace("%s", "%sum").replace("\n", " // @x {\n")
    write(a=MLIR, saved=saved.replace("\n", "\r\n"), b=MLIR.replace("2.0", "2.5"))
    assert command(f"diff --parser {parser} a.mlir saved.mlir") == (0, "", "")
    assert command(f"diff --parser {parser} --skip-tensor-content a.mlir b.mlir")[0] == 0
    status, shown, _ = command(f"diff --parser {parser} a.mlir b.mlir")
    assert status == 1 and "index (1,)" in shown and "arith.constant" in shown and "2.5" in shown
    lines = command(f"hash --parser {parser} a.mlir saved.mlir b.mlir")[1].splitlines()
    assert sh.dedup([line.split()[0] for line in lines]) == [0, 0, 2]


@PARSERS
def test_two_files_may_use_one_resource_key(command, parser):
    write(a=RESOURCE.replace("N", "1"), b=RESOURCE.replace("N", "2"), c=RESOURCE.replace("N", "1"))
    assert [command(f"diff --parser {parser} a.mlir {x}.mlir")[0] for x in "bc"] == [1, 0]


def test_dups_passes_over_a_function_that_uses_a_value_from_outside(command):
    function = "func.func @{}() -> i32 {{ return %{} : i32 }}\n"
    constants = "%a = arith.constant 1 : i32\n%b = arith.constant 2 : i32\n"
    write(a=constants + function.format("f", "a") + function.format("g", "b"))
    assert groups(command, "a.mlir") == []


def test_hash_prints_as_sha256sum_does_and_goes_on_after_an_error(command):
    for name in "a.onnx", "new\nline.onnx":
        onnx.save(model(1), name)
    digest = sh.fingerprint(model(1)).hex()
    status, shown, errors = command("hash a.onnx gone.onnx new\nline.onnx")
    assert shown == f"{digest}  a.onnx\n\\{digest}  new\\nline.onnx\n"
    assert status == 2 and errors.startswith("structhash: gone.onnx: No such file")
    assert json.loads(command("hash --json a.onnx")[1])["files"][0]["fingerprint"] == digest


def groups(command, arguments):
    status, shown, _ = command(f"dups --json {arguments}")
    found = json.loads(shown)
    assert status == 0 and found["bytes_saved"] == sum(g["bytes_saved"] for g in found["groups"])
    return [
        (g["kind"], g["bytes_saved"], [f"{m['file']}:{m['name'] or ''}" for m in g["members"]])
        for g in found["groups"]
    ]


@pytest.mark.parametrize("hashes_collide", [False, True])
def test_dups_of_onnx(command, monkeypatch, hashes_collide):
    if hashes_collide:
        monkeypatch.setattr("structhash.cli._dups.structural_hash", lambda *_, **__: 0)
    function = "function {} (p) => (q) {{ k = Constant <value = float {{3}}> () q = Add(p, k) }}"
    os.mkdir("in")
    first, second = (
        model(1, 2, 1, functions=function.format("f")),
        model(2, functions=function.format("h")),
    )
    onnx.save(first, "in/a.onnx")
    onnx.save(second, "in/b.onnx")
    onnx.save(disguised(first, random.Random(0)), "in/c.onnx")
    onnx.save(model(9), "in/d.onnx")
    os.link("in/d.onnx", "in/e.onnx")
    assert groups(command, "in in/a.onnx") == [
        ("file", os.path.getsize("in/c.onnx"), ["in/a.onnx:", "in/c.onnx:"]),
        ("weight", 2000, ["in/a.onnx:w0", "in/a.onnx:w2"]),
        ("weight", 2000, ["in/a.onnx:w1", "in/b.onnx:w0"]),
        ("function", second.functions[0].ByteSize(), ["in/a.onnx:local::f", "in/b.onnx:local::h"]),
        ("file", 0, ["in/d.onnx:", "in/e.onnx:"]),
    ]
    assert "2 equal weights, 2.0 kB to save\n  in/a.onnx: w0\n" in command("dups in")[1]
    assert command("dups in/d.onnx") == (0, "No duplicates in 1 file.\n", "")


def test_dups_lists_the_largest_groups_unless_asked_for_all(command):
    onnx.save(model(*[*range(25)] * 2, *[0] * 8), "a.onnx")
    shown = command("dups a.onnx")[1]
    assert shown.startswith("10 equal weights") and "  and 4 more" in shown
    assert "and 5 smaller groups" in shown and "25 groups of duplicates" in shown
    assert command("dups --all a.onnx")[1].count("  a.onnx: w") == 58


@PARSERS
def test_dups_of_mlir(command, parser):
    reads = "func.func @{0}() -> memref<2xi32> {{\n%0 = memref.get_global @{1} : memref<2xi32>\n"
    reads += "return %0 : memref<2xi32> }}\n"
    reads += '"memref.global"() <{{sym_name = "{1}", type = memref<2xi32>, initial_value,\n'
    reads += 'sym_visibility = "public"}}> : () -> ()\n'
    write(
        a=MLIR + MLIR.replace("private @f", "@g") + CALLER,
        b=MLIR.replace("mulf", "subf") + reads.format("p", "x") + reads.format("q", "y"),
    )
    found = groups(command, f"--parser {parser} a.mlir b.mlir")
    assert [(kind, [name.split()[0] for name in names]) for kind, _, names in found] == [
        ("function", ["a.mlir:@f", "a.mlir:@g"]),
        ("weight", ["a.mlir:@f", "b.mlir:@f"]),
    ]
    assert found[1][1] == 8


def function(name, callee=None, body=""):
    call = f"func.call @{callee}() : () -> ()" if callee else ""
    return f"func.func @{name}() {{ {call}\n{body}\nreturn }}\n"


@PARSERS
def test_dups_of_mlir_follows_calls(command, parser):
    def calls(prefix, leaf):
        chain = (function(f"{prefix}{n}", f"{prefix}{n + 1}") for n in range(200))
        return "".join(chain) + function(f"{prefix}200", leaf)

    declared = "func.func private @sin()\nfunc.func private @cos()\n"
    named = '"x.y"() {{sym_name = "{}"}} : () -> ()'.format
    write(
        a=declared + calls("a", "sin") + calls("c", "cos") + function("p", body=named("u")),
        b=declared + calls("b", "sin") + function("q", body=named("v")),
        c=function("even", "odd") + function("odd", "even", named("w")),
        d=function("o", "e", named("w")) + function("e", "o"),
    )
    found = [names for _, _, names in groups(command, f"--parser {parser} .")]
    assert sorted(found) == sorted(
        [[f"./a.mlir:@a{n}", f"./b.mlir:@b{n}"] for n in range(201)]
        + [["./c.mlir:@even", "./d.mlir:@e"], ["./c.mlir:@odd", "./d.mlir:@o"]]
    )


@PARSERS
def test_dups_finds_equal_mlir_files_that_use_a_global(command, parser):
    text = '"x.global"() {sym_name = "g"} : () -> ()\n'
    text += function("f", body='"x.use"() {of = @g} : () -> ()')
    write(a=text, b=text, c=text + function("other"))
    assert groups(command, f"--parser {parser} .") == [
        ("file", len(text), ["./a.mlir:", "./b.mlir:"])
    ]


@PARSERS
def test_dups_reads_an_empty_module(command, parser):
    write(a="builtin.module {}")
    assert groups(command, f"--parser {parser} a.mlir") == []


def test_dups_of_onnx_follows_calls(command):
    def functions(prefix, leaf):
        return f"""function {prefix}1 (p) => (q) {{ q = local.{prefix}0(p) }}
            function {prefix}0 (p) => (q) {{ q = {leaf}(p) }}"""

    onnx.save(model(1, functions=functions("a", "Neg") + functions("c", "Exp")), "a.onnx")
    onnx.save(model(2, functions=functions("b", "Neg")), "b.onnx")
    assert sorted(names for _, _, names in groups(command, "a.onnx b.onnx")) == [
        [f"a.onnx:local::a{n}", f"b.onnx:local::b{n}"] for n in range(2)
    ]


@pytest.mark.parametrize("is_external", [False, True])
def test_dedup_of_onnx(command, is_external):
    onnx.save(model(1, 2, 1), "in.onnx", save_as_external_data=is_external, location="in.bin")
    os.mkdir("out")
    status, shown, _ = command("dedup in.onnx -o out/m.onnx")
    assert status == 0 and shown.startswith(
        "Merged 1 weight, 1 node, 0 functions.\nWrote out/m.onnx"
    )
    onnx.checker.check_model("out/m.onnx", full_check=True)
    inputs = {"x": np.ones(500, np.float32)}
    assert run("out/m.onnx", inputs) == run("in.onnx", inputs)
    found = json.loads(command("dedup --json in.onnx -o in.onnx")[1])
    assert found["bytes_after"] == sum(map(os.path.getsize, found["files"]))
    assert found["bytes_before"] - found["bytes_after"] > 1900
    assert command("diff in.onnx out/m.onnx")[0] == 0


def test_dedup_names_the_data_that_it_leaves_behind(command):
    onnx.save(model(1, 2, 1), "m.onnx", save_as_external_data=True, location="m.onnx.data")
    before = Path("m.onnx.data").read_bytes()
    assert "no longer" not in command("dedup m.onnx -o other.onnx")[1]
    shown = command("dedup m.onnx -o m.onnx")[1]
    assert shown.endswith("m.onnx no longer uses m.onnx.data. Delete it if no other model does.\n")
    found = json.loads(command("dedup --json other.onnx -o m.onnx")[1])
    assert found["files"] == ["m.onnx", "m.onnx.2.data"]
    assert found["unused_files"] == ["m.onnx.1.data"] and Path("m.onnx.1.data").exists()
    assert Path("m.onnx.data").read_bytes() == before


def test_dedup_of_mlir_keeps_constants_resources_and_locations(command):
    body = MLIR.replace(
        "[1.0, 2.0]> : tensor<2xf32>", '[0xFF800000, 2.0]> : tensor<2xf32> loc("m":3:4)'
    )
    rest = CALLER + RESOURCE.replace("N", "7")
    once = body.replace("  %t = arith.addf %a, %w : tensor<2xf32>\n", "").replace("%t", "%s")
    write(a=body + body.replace("@f", "@g") + rest)
    status, shown, _ = command("dedup a.mlir -o out.mlir")
    assert status == 0 and shown.startswith("Merged 0 weights, 2 nodes, 1 function.")
    written = Path("out.mlir").read_text()
    modules = [
        iree_ir.Module.parse(t, iree_ir.Context())
        for t in (written, once + rest.replace("@g", "@f"))
    ]
    sh.assert_structural_equal(*modules)
    assert 'loc("m":3:4)' in written


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("x.onnx", b"", "empty"),
        ("x.onnx", model(1).SerializeToString()[:999], "cut short"),
        ("x.onnx", model(1).SerializeToString()[:-29], "cut short"),
        ("x.onnx", b"<html>Not found</html>", "not an ONNX model"),
        ("x.onnx", model(1).graph.initializer[0].SerializeToString(), "not an ONNX model"),
        ("x.onnx", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        ("x.mlir", b"", "empty"),
        ("x.mlir", b"\r\n // Nothing.\r\n", "empty"),
        ("x.mlir", MLIR[:130].encode(), "line 3: xDSL cannot parse"),
        ("x.mlir", b"ML\xefR\x0d", "not UTF-8"),
        ("x.mlir", b'%0 = arith.constant dense<"0x' + b"3F80" * 50, "closing string"),
        ("x.mlir", b'"' + b"cut" * 50, "closing string"),
        ("x.mlir", b"Hello, world.", "whole MLIR text"),
        (
            "x.mlir",
            MLIR.replace("arith.mulf", "stablehlo.multiply").encode(),
            "dialect 'stablehlo'",
        ),
        ("x.mlir", b"util.func @f() { util.return }", "--parser iree"),
        ("x.mlir", b"%0 = mine.op 1", "if the text is right, print"),
        ("x.mlir", b'"a.b"() ({' * 3000, "nests too deeply"),
        ("x.mlir", b"%0 = arith.constant dense_resource<gone> : tensor<1xi32>", "resource"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
@pytest.mark.parametrize("line", ["diff {0} {0}", "hash {0}", "dups {0}", "dedup {0} -o out{1}"])
def test_a_bad_file_gets_one_line(command, line, name, content, cause):
    Path(name).write_bytes(content)
    status, shown, errors = command(line.format(name, Path(name).suffix))
    assert (status, shown, errors.count("\n")) == (2, "", 1) and os.listdir() == [name]
    assert errors.startswith(f"structhash: {name}: ") and cause in errors and "; " in errors


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("diff a.onnx a.mlir", "give two of one kind"),
        ("diff a.onnx lost.onnx", "lost.onnx: the external data of the tensor 'w0' is missing"),
        ("hash a.txt", "must end in .onnx or .mlir"),
        ("hash folder", "this is a folder"),
        (
            "hash --parser iree other.mlir",
            "line 1: IREE cannot parse an operation of the dialect 'mine'",
        ),
        ("dups gone", "there is no such file or folder"),
        ("dups folder", "no .onnx or .mlir file"),
        ("dedup a.onnx -o a.mlir", "does not convert"),
        ("dedup a.onnx -o gone/a.onnx", "there is no folder gone"),
    ],
)
def test_a_bad_request_gets_one_line(command, line, cause):
    onnx.save(model(1), "a.onnx")
    onnx.save(model(1), "lost.onnx", save_as_external_data=True, location="lost.bin")
    os.remove("lost.bin")
    os.mkdir("folder")
    write(a=MLIR, other="%0 = mine.op 1")
    status, _, errors = command(line)
    assert (status, errors.count("\n")) == (2, 1) and cause in errors


def test_help_loads_no_compiler_and_a_missing_one_is_named(command):
    absent = "sys.modules.update(dict.fromkeys(['onnx', 'xdsl', 'iree', 'numpy', 'tqdm']))"
    shown = process("--help", before=absent)
    assert shown.returncode == 0 and "structhash dedup model.onnx" in shown.stdout
    for arguments, extra in (
        (["a.onnx"], "onnx"),
        (["a.mlir"], "mlir"),
        (["--parser=iree", "a.mlir"], "iree"),
    ):
        failed = process("hash", *arguments, before=absent)
        assert (failed.returncode, failed.stderr.count("\n")) == (2, 1)
        assert f"pip install '.[{extra}]'" in failed.stderr
    assert subprocess.check_output([sys.executable, "-m", "structhash", "--version"]).split()[1]


def test_a_full_disk_or_a_signal_leaves_the_earlier_output_whole(command):
    onnx.save(model(1, 2, 1), "in.onnx", save_as_external_data=True, location="in.bin")
    onnx.save(model(5), "out.onnx", save_as_external_data=True, location="out.onnx.data")
    before = {name: Path(name).read_bytes() for name in os.listdir()}
    arguments = "dedup", "in.onnx", "-o", "out.onnx"
    full = process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (3000,) * 2)
    )
    assert (full.returncode, full.stderr) == (2, "structhash: out.onnx: File too large\n")
    for number in signal.SIGINT, signal.SIGTERM:
        stop = "import os, signal; signal.signal(2, signal.default_int_handler); "
        stop += f"os.replace = lambda *_: signal.raise_signal({number})"
        stopped = process(*arguments, before=stop)
        assert (stopped.returncode, stopped.stderr) == (130, "structhash: interrupted\n")
    assert before == {name: Path(name).read_bytes() for name in os.listdir()}
    assert (
        process(*arguments, before="import os; os.replace = lambda *_: os._exit(9)").returncode == 9
    )
    assert all(Path(name).read_bytes() == content for name, content in before.items())


@pytest.mark.parametrize("fault", ["full", "closed", "unread"])
def test_the_status_holds_whatever_becomes_of_a_stream(command, fault):
    write(a=MLIR)

    def status(stream, *arguments):
        def spoil():
            if fault == "closed":
                return os.close(stream)
            broken = os.open("/dev/full", os.O_WRONLY) if fault == "full" else os.pipe()[1]
            return os.dup2(broken, stream)

        # Parsing is no part of this, and takes most of the time.
        before = "from structhash.cli import _commands as c; real = c._fingerprint\n"
        before += "c._fingerprint = lambda name, _: '0' if name == 'a.mlir' else real(name, _)"
        return process(*arguments, before=before, preexec_fn=spoil).returncode

    lost = 141 if fault == "unread" else 2
    assert [status(1, "--version"), status(1, "hash", "a.mlir")] == [lost, lost]
    assert [status(1, "hash", "a.txt", "a.mlir"), status(1, "dups", "--json", "gone")] == [2, 2]
    assert [status(2, "diff", "a.txt", "b.txt"), status(2, "diff")] == [2, 2]
    assert status(2, "hash", "a.mlir") == 0


@pytest.mark.parametrize("error", [SystemExit(1), BaseException("panic")])
def test_no_failure_passes_for_a_difference(command, monkeypatch, error):
    def fail(*_):
        raise error

    monkeypatch.setattr("structhash.cli._commands.load", fail)
    assert command("diff a.onnx b.onnx") == (2, "", f"structhash: {error!r}\n")


FORGED = "x\nFORGED\r\x1b[2J\x9b\u2028\u202e"


def require_plain(*outputs):
    for line in "".join(outputs).split("\n"):
        assert line.isprintable() and not line.startswith("FORGED"), line


@pytest.mark.parametrize(
    "forge",
    [
        lambda m: setattr(m.graph.node[1], "op_type", FORGED),
        lambda m: setattr(m.graph.node[1], "domain", FORGED),
        lambda m: m.graph.node[1].MergeFrom(onnx.NodeProto(name=FORGED, op_type="Exp")),
        lambda m: m.graph.node[1].attribute.add(name=FORGED, type="STRING", s=FORGED.encode()),
        lambda m: m.graph.input.add(name=FORGED),
        lambda m: m.graph.node[1].input.append(FORGED),
        lambda m: m.graph.node.add(op_type=FORGED, input=["loop"], output=["loop"]),
        lambda m: m.graph.input[0].type.tensor_type.shape.dim.add(dim_param=FORGED),
        lambda m: m.opset_import.add(domain=FORGED),
        lambda m: m.functions.extend(onnx.FunctionProto(name=FORGED + n) for n in "ab"),
    ],
)
def test_names_in_onnx_stay_text(command, forge):
    forge(made := model(1))
    onnx.save(made, "a.onnx")
    onnx.save(model(1), "b.onnx")
    for line in "diff a.onnx b.onnx", "diff b.onnx a.onnx", "dups .", "dedup a.onnx -o c.onnx":
        status, *outputs = command(line)
        assert status or not line.startswith("diff")
        require_plain(*outputs)


@PARSERS
@pytest.mark.parametrize(
    "text",
    [
        '"a.{0}"() : () -> ()',
        '"a.b"() {{"{0}" = {1}}} : () -> ()',
        '"a.b"() {{sym_name = "{0}", k = {1}}} : () -> () loc("{0}":1:2)',
        '"a.b"() {{k = {1}}} : () -> () loc("{0}")',
    ],
)
def test_names_in_mlir_stay_text(command, parser, text):
    name = "".join(f"\\{byte:02X}" for byte in FORGED.encode())
    write(a=text.format(name, 1), b=text.format(name if "{1}" in text else "b", 2))
    status, *outputs = command(f"diff --parser {parser} a.mlir b.mlir")
    assert status
    require_plain(*outputs)


def test_the_names_of_files_stay_text_and_are_exact_in_json(command, capfd):
    name = f"{FORGED}\udc9b.onnx"
    made = model(1, 1)
    made.graph.node[1].op_type = FORGED
    onnx.save(made, "a.onnx", save_as_external_data=True, location=FORGED)
    onnx.save(model(1, 1), "b.onnx")
    os.link("a.onnx", f"{FORGED}.onnx")
    os.rename("a.onnx", name)
    assert "is not UTF-8" in command(f"dedup {name} -o {name}")[2]
    assert json.loads(command(f"hash --json {name}")[1])["files"][0]["file"] == name
    found = json.loads(command(f"diff --json {name} b.onnx")[1])["mismatch"]
    assert FORGED in found["left"] and FORGED in found["place"]
    for line in "hash {0} gone{0}", "diff {0} b.onnx", "dups . gone{0}", "dedup {1} -o {1}":
        outputs = command(line.format(name, f"{FORGED}.onnx"))[1:]
        assert "FORGED" in outputs[0]
        require_plain(*outputs)
    with pytest.raises(SystemExit, match="2"):
        command(f"diff b.onnx b.onnx {name}")
    require_plain(*capfd.readouterr())


def test_colour_and_progress_are_only_for_a_terminal(command):
    onnx.save(model(1), "a.onnx")
    onnx.save(model(2), "b.onnx")
    slow = "import onnx, time; from structhash.cli import _commands as c; real = c.first_mismatch\n"
    slow += "c.first_mismatch = lambda *a, **k: time.sleep(1) or real(*a, **k)"
    piped = process("diff", "a.onnx", "b.onnx", before=slow)
    assert piped.stderr == "" and "\x1b" not in piped.stdout
    reader, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    environment = {**os.environ, "TERM": "xterm", "NO_COLOR": ""}
    process(
        "diff", "a.onnx", "b.onnx", before=slow, stdout=terminal, stderr=terminal, env=environment
    )
    shown = os.read(reader, 1 << 16)
    os.close(reader)
    os.close(terminal)
    assert b"Comparing" in shown and b"\x1b[31m  left:" in shown


def test_large_weights_stay_in_the_file_and_are_written_back_whole(command):
    made = model(1)
    for number, value in enumerate([1, 2, 1, 3]):
        array = np.arange(9000 + number % 2, dtype=np.float32) * value
        made.graph.initializer.append(onnx.numpy_helper.from_array(array, f"large{number}"))
    made.graph.initializer[-1].doc_string = "After its data."
    onnx.save(made, "a.onnx")
    assert command("hash a.onnx")[1].startswith(sh.fingerprint(made).hex())
    whole = Path("a.onnx").read_bytes()
    for size in range(1, len(whole) - 40, 1999):
        Path("cut.onnx").write_bytes(whole[:size])
        assert command("hash cut.onnx")[0] == 2
    assert command("dedup a.onnx -o a.onnx")[0] == 0
    assert Path("a.onnx").read_bytes() == deduplicate(made).module.SerializeToString()
    assert [each.name for each in made.graph.initializer] == ["w0", "large0", "large1", "large3"]


def test_a_small_weight_with_a_long_doc_string_is_read_from_the_file(command):
    made = model(1)
    made.graph.initializer[0].doc_string = "Long. " * 4000
    onnx.save(made, "a.onnx")
    assert command("hash a.onnx")[1].startswith(sh.fingerprint(made).hex())


def test_dedup_reads_a_model_once(command, monkeypatch):
    onnx.save(model(1, 2, 1), "in.onnx")
    read, readings = Protos.parts, []
    monkeypatch.setattr(Protos, "parts", lambda *given: readings.append(1) or read(*given))
    assert command("dedup in.onnx -o out.onnx")[0] == 0 and len(readings) == 1


def test_onnx_is_imported_only_as_far_as_a_model_needs(command):
    made = model(1, 1)
    onnx.save(made, "plain.onnx")
    made.graph.initializer.append(onnx.helper.make_tensor("k", onnx.TensorProto.BFLOAT16, [], [2]))
    onnx.save(made, "bfloat.onnx")
    absent = "sys.modules.update(ml_dtypes=None, onnx_ir=None)"
    assert process("dedup", "plain.onnx", "-o", "out.onnx", before=absent).returncode == 0
    assert process("hash", "bfloat.onnx").stdout.startswith(sh.fingerprint(made).hex())


def test_text_that_crashes_irees_parser_gets_one_line(tmp_path):
    path = tmp_path / "crash.mlir"
    path.write_text('"x.op"() {v = #complex.number<:i32 3.0, 4.0> : complex<f16>} : () -> ()')
    done = process("hash", "--parser=iree", path)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert "its parser crashes" in done.stderr
