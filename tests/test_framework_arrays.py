"""The arrays of PyTorch and JAX: their whole type counts, and freed memory is never read."""

import dataclasses
import pickle

import jax
import jax.numpy as jnp
import ml_dtypes
import numpy as np
import pytest
import structhash as sh
import torch
from checks import assert_all_distinct, assert_differ, assert_refused, assert_same
from lang import Nodes


class Image(torch.Tensor):
    pass


class Wrapper:
    def __init__(self, data, **more):
        vars(self).update(data=data, **more)

    def __dlpack__(self, **options):
        return self.data.__dlpack__(**options)


def scaled(tensor):
    tensor.scale = 0.5
    return tensor


def test_a_plain_array_is_its_elements_in_any_framework():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = torch.tensor(array)
    forms = [tensor, torch.nn.Parameter(tensor), torch.nn.Buffer(tensor), Wrapper(tensor)]
    for form in *forms, tensor.T.contiguous().T, jnp.asarray(array), Wrapper(Wrapper(array)):
        assert_same(form, array)
    assert_same(jnp.ones(3, jnp.int4), np.ones(3, ml_dtypes.int4))
    assert_same(tensor.bfloat16(), jnp.asarray(array, jnp.bfloat16))


def test_every_dtype_of_pytorch_is_its_own():
    dtypes = {each for each in vars(torch).values() if isinstance(each, torch.dtype)}
    dtypes = sorted((each for each in dtypes if "q" not in str(each)), key=str)
    views = [torch.zeros(4 * dtype.itemsize, dtype=torch.uint8).view(dtype) for dtype in dtypes]
    assert len(dtypes) > 35
    assert sh.dedup(2 * views) == 2 * [*range(len(dtypes))]


def qualified():
    ones = torch.ones(4, dtype=torch.int8)
    return [
        *(ones, ones.view(torch.int4), (2 * ones).view(torch.int4), ones.as_subclass(Image)),
        *(jnp.asarray(2.0), jnp.asarray(3.0), jnp.asarray(2.0, "float32")),
        *(np.eye(2), np.eye(2).view(np.matrix), np.ones((2, 2)).view(np.matrix)),
    ]


def test_what_dlpack_does_not_carry_counts():
    assert_all_distinct(qualified)
    assert_all_distinct(lambda: [Nodes.Op(each) for each in qualified()])
    weak = jnp.asarray(2.0)
    assert pickle.loads(pickle.dumps(Nodes.Op(weak))).op.weak_type
    with pytest.raises(TypeError, match="weak type"):
        sh.Tensor(weak)


@pytest.mark.parametrize(
    "make",
    [
        lambda: scaled(torch.ones(2)),
        lambda: scaled(torch.nn.Parameter(torch.ones(2))),
        lambda: scaled(torch.ones(2).as_subclass(Image)),
        lambda: scaled(np.eye(2).view(np.matrix)),
        lambda: Wrapper(np.ones(2), scale=0.5),
        lambda: Wrapper(np.ones(2), scale=np.zeros(2)),
        lambda: Wrapper(scaled(torch.ones(2))),
    ],
)
def test_an_attribute_is_refused_by_name(make):
    assert_refused(make, TypeError, "'scale'", "key=")
    with pytest.raises(TypeError, match="'scale'"):
        sh.Tensor(make())


def test_the_advice_for_an_attribute_works():
    class Quantized(torch.Tensor):
        pass

    a, b = (scaled(torch.ones(2).as_subclass(Quantized)) for _ in range(2))
    assert_refused(lambda: a, TypeError, "sh.register(Quantized, key=...)")
    sh.register(Quantized, key=lambda q: (q.as_subclass(torch.Tensor), q.scale))
    assert_same(a, b)
    b.scale = 2.0
    assert_differ(a, b)


def deleted():
    array = jnp.ones(3)
    array.delete()
    return array


def shrunk(size):
    whole = torch.ones(8192)
    view = whole[4096:]
    whole.untyped_storage().resize_(size)
    return view


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: shrunk(0), "freed or shrunk"),
        (lambda: shrunk(4 * 8191), "freed or shrunk"),
        (lambda: Wrapper(shrunk(0)), "freed or shrunk"),
        (lambda: torch.ones(2, device="meta"), "meta"),
        (lambda: torch.eye(2).to_sparse(), "to_dense"),
        (deleted, "deleted"),
    ],
)
def test_an_array_with_no_elements_to_read_is_refused(make, cause):
    assert_refused(make, TypeError, cause)


def test_pytorchs_native_functions_go_by_their_names():
    assert sh.fingerprint(torch.relu) != sh.fingerprint(torch.tanh)


def test_a_tracer_is_refused():
    with pytest.raises(TypeError, match="tracer"):
        jax.jit(sh.structural_hash)(jnp.ones(2))


@dataclasses.dataclass(eq=False)
class Freeing:
    tensor: torch.Tensor


sh.register(Freeing, key=lambda it: it.tensor.untyped_storage().resize_(0).nbytes())


@pytest.mark.parametrize(
    "ask",
    [
        lambda a, b, free: sh.fingerprint([a, free]),
        lambda a, b, free: sh.structural_hash([a, free], skip_tensor_content=False),
        lambda a, b, free: sh.structural_equal([a, free], [b, free]),
        lambda a, b, free: sh.first_mismatch(a, free),
        lambda a, b, free: sh.dedup([a, free, b]),
        lambda a, b, free: [a, free] in sh.DedupSet([[b, 0]]),
        lambda a, b, free: sh.structural_hash({Nodes.Var(0): (a, free), Nodes.Var(1): (b, free)}),
    ],
)
def test_a_callback_may_free_what_was_borrowed(ask):
    a, b = torch.ones(1 << 22), torch.ones(1 << 22)
    with pytest.raises(TypeError, match="freed while it was being read"):
        ask(a, b, Freeing(a))


def test_memory_that_a_tensor_shares_cannot_be_freed():
    tensor = torch.ones(1 << 20, dtype=torch.bfloat16)
    sh.fingerprint(tensor)
    assert tensor.untyped_storage().resizable()
    shared = sh.Tensor(tensor, copy=False)
    with pytest.raises(RuntimeError, match="not resizable"):
        tensor.untyped_storage().resize_(0)
    assert_same(shared, tensor)
