"""A tensor is its dtype, its shape and its elements' bits, however they are stored."""

import itertools
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import structhash as sh
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from lang import Foreign, Nodes

NUMPY_DTYPES = "? i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 f8 g c8 c16 G M8[s] M8[ms] m8[s] U3 S3"
ML_DTYPES = "bfloat16 float8_e4m3fn float8_e5m2 float4_e2m1fn int4 uint4 int2"
DTYPES = [np.dtype(getattr(ml_dtypes, name)) for name in ML_DTYPES.split()]
DTYPES += map(np.dtype, NUMPY_DTYPES.split())


class Exported:
    """An array from another library, readable only through DLPack."""

    def __init__(self, array):
        self._array = array

    def __dlpack__(self, **options):
        return self._array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self._array.__dlpack_device__()


class OnGpu(Exported):
    def __dlpack_device__(self):
        return (2, 0)


def layouts(array):
    yield np.asfortranarray(array)
    yield array[::-1, :, ::-1].copy()[::-1, :, ::-1]
    yield np.repeat(array, 2, axis=2)[:, :, ::2]
    unaligned = np.frombuffer(b"\0" + array.tobytes(), np.uint8)[1:]
    yield unaligned.view(array.dtype).reshape(array.shape)
    if array.dtype.kind in "iufcmMU" and array.dtype.isbuiltin != 2:
        yield array.astype(array.dtype.newbyteorder())
    yield sh.Tensor(array)
    yield sh.Tensor(np.asfortranarray(array), copy=False)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_layout_is_invisible_and_content_is_not(dtype):
    array = (np.arange(24).reshape(2, 3, 4) % 5 % 2).astype(dtype)
    changed = array.copy()
    changed[-1, -1, -1] = array[0, 0, 0]
    for stored in layouts(array):
        assert_same(array, stored)
        assert_differ(changed, stored)
    assert np.array_equal(np.asarray(sh.Tensor(array)), array)


def test_dtype_and_shape_count():
    assert_all_distinct(lambda: [np.zeros(4, dtype) for dtype in DTYPES])
    assert_all_distinct(lambda: [np.zeros(0, dtype) for dtype in DTYPES])
    shapes = [(), (1,), (1, 1), (6,), (2, 3), (3, 2), (0,), (0, 2), (2, 0)]
    assert_all_distinct(lambda: [np.zeros(shape) for shape in shapes])


def test_elements_compare_by_bits():
    bits = [0, 1 << 31, 0x7FC00000, 0x7FC00001, 0xFFC00000]
    assert_all_distinct(lambda: [np.array([0, b], np.uint32).view(np.float32) for b in bits])


@pytest.mark.parametrize("size", [2, 255, 4097, 300_001])
def test_one_bit_anywhere_counts(size):
    for base in np.zeros(size, np.uint8), np.arange(size).astype(np.uint8):
        for index in 0, size // 2, size - 1:
            changed = base.copy()
            changed[index] ^= 1
            assert_differ(base, changed)
            assert sh.first_mismatch(base[::-1], changed[::-1]).index == (size - 1 - index,)


def test_content_is_skipped_only_where_asked():
    a, b = Nodes.Op(np.arange(3)), Nodes.Op(np.zeros(3, int))
    assert sh.structural_hash(a) == sh.structural_hash(b)
    assert_differ(a, b)
    assert_same(a, b, skip_tensor_content=True)
    for other in np.zeros(4, int), np.zeros(3, float):
        assert_differ(a, Nodes.Op(other), skip_tensor_content=True)


@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_a_splat_equals_its_expansion(size):
    assert_same(np.broadcast_to(np.float32(2), (size, 3)), np.full((size, 3), 2, np.float32))
    rows = np.broadcast_to(np.arange(3), (size, 3))
    assert_same(rows, rows.copy())
    assert_same(np.broadcast_to(1.0, (0, size)), np.broadcast_to(2.0, (0, size)))


def test_a_splat_is_never_expanded():
    def petabytes(value):
        return np.broadcast_to(np.float32(value), (1 << 25, 1 << 25))

    assert_same(petabytes(1), sh.Tensor(petabytes(1)))
    assert_differ(Nodes.Op(petabytes(1)), Nodes.Op(petabytes(2)))
    assert sh.first_mismatch(petabytes(1), petabytes(2)).index == (0, 0)
    assert len(repr(Nodes.Op(petabytes(1)))) < 2000


@pytest.mark.parametrize("name", ["int4", "uint4", "int2", "uint2"])
def test_the_unused_bits_of_small_integers_never_count(name):
    def stored(*raw):
        return np.array(raw, np.uint8).view(getattr(ml_dtypes, name))

    assert stored(0xF1).tolist() == stored(1).tolist()
    assert_same(stored(0xF1, 0x30), stored(1, 0))
    assert_same(stored(0xF1, 0x31), stored(1, 1))
    assert_same(stored(0xF1)[0], stored(1)[0])


def test_long_doubles_keep_their_precision_and_lose_their_padding():
    clean = np.array([1, 2], np.longdouble)
    assert_differ(clean, np.nextafter(clean, 9))
    assert_differ(clean[0], np.nextafter(clean, 9)[0])
    dirty = clean.copy()
    if np.finfo(np.longdouble).nmant == 63:  # x87: ten bytes, then padding
        dirty.view(np.uint8).reshape(2, -1)[:, 10:] ^= 0xA5
    assert_same(clean, dirty)
    assert_same(clean.view(np.clongdouble), dirty.view(np.clongdouble))


def test_structured_elements_are_their_fields():
    def records(fill, value=2, name="b", spec="<i4"):
        dtype = np.dtype([("a", "u1"), (name, spec)], align=True)
        array = np.full(2 * dtype.itemsize, fill, np.uint8).view(dtype)
        array["a"], array[name] = (0, 1), value
        return array

    assert_same(records(0), records(0xFF))
    assert_same(records(0), records(0, spec=">i4"))
    for other in records(0, value=3), records(0, name="c"), records(0, spec="<u4"):
        assert_differ(records(0), other)


NUMPY_2_STRINGS = [np.dtypes.StringDType()] if hasattr(np.dtypes, "StringDType") else []


@pytest.mark.parametrize("dtype", ["U8", "S8", object, *NUMPY_2_STRINGS], ids=str)
def test_string_arrays_compare_their_text(dtype):
    texts = [["ab", "c"], ["a", "bc"], ["abc", ""], [["ab", "c"]], ["c", "c"]]
    assert_all_distinct(lambda: [np.array(text, dtype) for text in texts])
    square = np.array([["a", "b"], ["c", "d"]], dtype)
    assert_same(square, np.asfortranarray(square))
    assert np.asarray(Nodes.Op(square).op).tolist() == square.tolist()


def test_object_arrays_compare_strings_not_addresses():
    def array(*items):
        return np.array(items, object)

    assert_same(array("x" * 99, "\ud800"), array("".join(["x"] * 99), "\ud800"))
    assert_differ(array("a"), array(b"a"))
    assert_refused(lambda: array("a", object()), TypeError, "object")


@pytest.mark.parametrize("dtype", ["?", "u1", "i8", "f2", "f4", "c16"])
def test_dlpack_gives_the_same_tensor(dtype):
    array = (np.arange(12).reshape(3, 4) % 5).astype(dtype)
    for view in array, array.T, array[1:, ::2], array[:0], array[1, 1, ...]:
        assert_same(Exported(view), view.copy())
        assert_same(Nodes.Op(Exported(view)), Nodes.Op(view))
    assert_differ(Exported(array[:1]), Exported(array[1:2]))


@pytest.mark.parametrize(
    "array", [np.ma.array([1, 2], mask=[0, 1]), OnGpu(np.ones(2))], ids=["masked", "gpu"]
)
def test_what_cannot_be_read_whole_is_refused(array):
    assert_refused(lambda: Foreign.Op(0, (array,)), TypeError, type(array).__name__, "args[0]")
    for keep in sh.Tensor, Nodes.Op:
        with pytest.raises(TypeError, match=type(array).__name__):
            keep(array)


def read_only(array):
    view = array.view()
    view.flags.writeable = False
    return view


@pytest.mark.parametrize("keep", [sh.Tensor, Nodes.Op, sh.StructuralKey])
@pytest.mark.parametrize("source", [np.asarray, read_only, Exported])
def test_what_is_kept_is_a_snapshot(keep, source):
    array = np.arange(1000)
    kept = keep(source(array))
    array[-1] = 0
    assert sh.structural_equal(kept, keep(np.arange(1000)))
    assert not sh.structural_equal(kept, keep(array))


def test_a_tensor_cannot_be_written_through():
    tensor = Nodes.Op(np.arange(3)).op
    assert (type(tensor), tensor.shape, tensor.dtype) == (sh.Tensor, (3,), np.dtype(int))
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(tensor)[0] = 1
    with pytest.raises(ValueError, match="WRITEABLE"):
        np.asarray(tensor).flags.writeable = True


def test_copy_false_shares_the_array_until_dropped():
    array = np.arange(1000)
    references = sys.getrefcount(array)
    node = Nodes.Op(sh.Tensor(array, copy=False))
    assert np.shares_memory(np.asarray(node.op), array)
    assert sys.getrefcount(array) > references
    del node
    assert sys.getrefcount(array) == references


def test_one_off_calls_copy_nothing_and_remember_nothing():
    a, b = np.arange(1 << 20), np.arange(1 << 20)
    tracemalloc.start()
    before = sh.structural_equal([a], [b]), sh.fingerprint(b)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < a.nbytes // 8
    b[-1] = 0
    assert before[0]
    assert not sh.structural_equal([a], [b])
    assert sh.fingerprint(b) != before[1]


@pytest.mark.parametrize(
    "work",
    [
        lambda a, b: sh.structural_hash(a, skip_tensor_content=False),
        lambda a, b: sh.fingerprint(a),
        lambda a, b: sh.structural_equal(a, b),
        lambda a, b: sh.dedup([a, b]),
    ],
    ids=["hash", "fingerprint", "equal", "dedup"],
)
def test_long_work_releases_the_gil(work):
    arrays = np.arange(1 << 22), np.arange(1 << 22)
    pairs = [[sh.Tensor(array, copy=False) for array in arrays] for _ in range(200)]
    gate, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (gate.wait(), ran.append(True)))
    interval = sys.getswitchinterval()
    # With switching off, the other thread can run only while a call has let go of the GIL.
    sys.setswitchinterval(1000)
    try:
        other.start()
        gate.set()
        for pair in pairs:
            if not ran:
                work(*pair)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


@pytest.mark.parametrize("dtype", ["u1", "<i2", ">i2", "<f4", ">f4", ">f8", ">c16", "S3"])
@pytest.mark.parametrize("axes", list(itertools.permutations(range(3))), ids=str)
def test_arrays_of_one_layout_differ_at_their_first_row_major_difference(dtype, axes):
    stored = np.random.default_rng(0).integers(0, 99, (3, 19, 21)).astype(dtype)
    a, b = stored.transpose(axes), stored.copy().transpose(axes)
    assert sh.structural_equal(a, b)
    assert np.array_equal(sh.Tensor(a).numpy(), a)
    b[2, 0, 0] = b[1, 2, 2] = 100
    mismatch, expected = (sh.first_mismatch(*pair) for pair in ((a, b), (a.copy("C"), b.copy("C"))))
    assert mismatch.path == expected.path
    assert "1, 2, 2" in str(mismatch)


def test_the_same_bytes_in_another_order_are_another_tensor():
    square = np.arange(400, dtype="<i4").reshape(20, 20)
    assert_differ(square.T, square)
    assert_differ(square.T, square.view(">i4").T)
    assert_differ(square.T[::-1], square.T)


def test_fingerprints_of_views_and_strings_are_stable():
    grid = np.arange(300 * 301, dtype="<i4").reshape(300, 301)
    words = np.array([f"w{n}\ud800"[: n % 5] for n in range(70)], object)
    views = [grid.T, grid.astype(">i4")[::-1, ::2]]
    views += [np.broadcast_to(words, (70, 70)), np.broadcast_to(words[3:4], (9000,))]
    assert [sh.fingerprint(view).hex() for view in views] == [
        "01254cc2c218289bf91562770ddf67bc942da5b03790f8eafb76fda919d7a65a",
        "01812618017ce13c22f57b4ed93aeea01ca096a527d98559ab40337fa6f8b669",
        "0196e291bbe560bc21ac42122d9ce44067dff252d047fc2fb8c7432cbd61b8d0",
        "0131bddada004c50763f47ebe3827bf725deaeba3cea9f2e242dd7826977e18f",
    ]
    assert_same(views[2], views[2].copy())


def test_a_snapshot_made_on_several_threads_is_whole():
    array = np.arange(9_000_000, dtype=np.int32).reshape(3000, -1)
    for view in array, array.T:
        assert np.array_equal(sh.Tensor(view).numpy(), view)


@pytest.mark.parametrize("elements", [["a", b"b"], [b"a", "b"], ["a", np.str_("b")], ["a", 1]])
def test_an_object_array_of_mixed_classes_is_refused(elements):
    array = np.empty(2, object)
    array[:] = elements
    assert_refused(lambda: array, TypeError, "only str or only bytes")


def test_endless_windows_over_one_value_are_refused_without_being_read():
    windows = np.lib.stride_tricks.sliding_window_view(np.zeros(1 << 24, np.uint8), 1 << 23)
    with pytest.raises(ValueError, match="256 GiB"):
        sh.structural_hash(windows)
