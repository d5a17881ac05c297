"""Files that are cut short while they are mapped, and graphs that nest on a small stack."""

import signal
import subprocess
import sys

PRELUDE = """
import faulthandler, mmap, os, sys, threading
import numpy as np, onnx, structhash as sh
from structhash.adapters.onnx import deduplicate, load, save
from structhash.adapters.onnx._external import Folder
from structhash.adapters.onnx._files import load_in_place

def written(size, is_external=True):
    weights = [onnx.numpy_helper.from_array(np.ones(size, np.float32), name) for name in "vw"]
    model = onnx.ModelProto(ir_version=10, graph={"initializer": weights})
    if os.path.exists("data"):
        os.remove("data")
    onnx.save(model, "m.onnx", save_as_external_data=is_external, location="data", size_threshold=0)
    return "m.onnx"

def attempt(use):
    try:
        print(use())
    except OSError as error:
        print("changed" if "changed while it was read" in str(error) else error)
"""


def process(code, folder):
    command = [sys.executable, "-c", PRELUDE + code]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


CUT = """
weight = Folder.weight
def cut_after_the_last(self, label, *rest):
    found = weight(self, label, *rest)
    if label == "w":
        os.truncate("data", 0)
    return found

for size in 3, 5000, 1 << 22:
    whole = sh.StructuralKey(load(written(size)))
    compare = lambda it: sh.dedup([whole, it])
    for use in sh.fingerprint, sh.StructuralKey, deduplicate, compare:
        model = load(written(size))
        Folder.weight = cut_after_the_last
        attempt(lambda: use(model))
        Folder.weight = weight
    faulthandler.enable()
assert sh.structural_equal(whole, load(written(size)))

model = load_in_place(written(5000, is_external=False))
os.truncate("m.onnx", 0)
attempt(lambda: sh.fingerprint(model))
"""


def test_a_file_that_is_cut_short_during_a_call_is_an_error(tmp_path):
    done = process(CUT, tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, ["changed"] * 13), done.stderr


SAVED = """
def replace(*_):
    np.zeros(3).tofile("new")
    os.replace("new", "data")

for change in (lambda *_: os.truncate("data", 0)), (lambda *_: os.truncate("data", 20)), replace:
    attempt(lambda: len(save(load(written(3)), "out.onnx", change)))
    print(os.path.exists("out.onnx"), os.path.exists("out.onnx.data"))
assert sh.structural_equal(load("out.onnx"), load(written(3)))
"""


def test_a_file_that_changes_during_a_save_is_not_copied_wrongly(tmp_path):
    done = process(SAVED, tmp_path)
    expected = ["changed", "False", "False"] * 2 + ["2", "True", "True"]
    assert (done.returncode, done.stdout.split()) == (0, expected), done.stderr


FOREIGN = """
sh.fingerprint(load(written(3)))
faulthandler.enable()
sh.fingerprint(load(written(3)))
with open("data", "r+b") as file:
    mapped = mmap.mmap(file.fileno(), 0)
    file.truncate(0)
mapped[0]
"""


def test_a_bus_error_that_is_not_ours_goes_to_the_earlier_handler(tmp_path):
    done = process(FOREIGN, tmp_path)
    assert done.returncode == -signal.SIGBUS and "Fatal Python error: Bus error" in done.stderr


DEEP_MODEL = """
model = onnx.ModelProto(opset_import=[{"version": 21}])
inner = model.graph
for _ in range(100):
    inner.node.add(op_type="Neg")
    inner = inner.node.add(op_type="If").attribute.add(name="then_branch", type="GRAPH").g
"""

NESTED = """
typed = onnx.ModelProto()
inner = typed.graph.input.add(name="x").type
for _ in range(40_000):
    inner = inner.sequence_type.elem_type
inner.denotation = "innermost"

def use():
    for call in sh.fingerprint, deduplicate:
        for each in model, typed:
            try:
                call(each)
            except RecursionError:
                pass
    print("done")

use()
for size in 64, 96, 128, 192, 256, 384, 512:
    threading.stack_size(size << 10)
    (thread := threading.Thread(target=use)).start()
    thread.join()
"""


def test_deep_graphs_and_types_do_not_overflow_a_small_stack(tmp_path):
    done = process(DEEP_MODEL + NESTED, tmp_path)
    assert (done.returncode, done.stdout.split()) == (0, ["done"] * 8), done.stderr


NEAR_THE_LIMIT = """
outcomes = set()
def use():
    try:
        deduplicate(model)
        outcomes.add("read")
    except RecursionError:
        outcomes.add("refused")

# Each size brings another point of the descent to the limit. Ascending, no stack is reused.
for size in *range(64, 520, 4), 4096:
    threading.stack_size(size << 10)
    (thread := threading.Thread(target=use)).start()
    thread.join()
print(*sorted(outcomes))
"""


def test_no_message_is_freed_twice_near_the_end_of_the_stack(tmp_path):
    done = process(DEEP_MODEL + NEAR_THE_LIMIT, tmp_path)
    assert (done.returncode, done.stdout) == (0, "read refused\n"), done.stderr
