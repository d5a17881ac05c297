"""Changes one field of a TVM object graph at a time, in place, through TVM's own setters.

The results may be ill-formed, so they are only fit to be hashed and compared.
"""

import random
from collections import defaultdict

import tvm_ffi
from tvm_ffi import Array, Map, Object, Tensor

# TVM's hook for modules relies on these agreeing with each other.
FIXED = {"functions", "global_var_map_", "global_infos", "name_hint", "source_map", "span"}


def fields(value):
    info = getattr(type(value), "__tvm_ffi_type_info__", None)
    while info is not None:
        yield from info.fields or ()
        info = info.parent_type_info


def objects(root):
    """Each object under the root by its address, after all that it holds."""
    found, seen, pending = {}, set(), [(root, False)]
    while pending:
        value, is_done = pending.pop()
        if is_done:
            found[value.__chandle__()] = value
        elif isinstance(value, Object) and value.__chandle__() not in seen:
            seen.add(value.__chandle__())
            if isinstance(value, Array | Map):
                parts = value.values() if isinstance(value, Map) else value
            else:
                parts = [field.getter(value) for field in fields(value)]
            pending += [(value, True), *((part, False) for part in parts)]
    return found


def changed(value, earlier, rng):
    """Another value that may stand where this one does. `earlier` picks an object like it."""
    match value:
        case bool():
            return not value
        case int() | float():
            return value + 1
        case tvm_ffi.dtype():
            return tvm_ffi.dtype("int16" if value != "int16" else "int8")
        case str():
            return value + "_"
        case Tensor():
            elements = value.numpy()
            elements.reshape(-1).view("uint8")[rng.randrange(elements.nbytes)] ^= 1
            return tvm_ffi.from_dlpack(elements)
        case Array() | Map() if len(value):
            items = dict(value.items()) if isinstance(value, Map) else list(value)
            at = rng.choice(list(items)) if isinstance(value, Map) else rng.randrange(len(items))
            if rng.random() < 0.25:
                del items[at]
            else:
                items[at] = changed(items[at], earlier, rng)
            return items
        case Object():
            return earlier(value)
    return value


def mutations(root, other, count, seed=0):
    """Yields a field's name while that field of `root` is changed. `other` stays as it is."""
    rng, shared = random.Random(seed), objects(other)
    sites, by_type, positions = defaultdict(list), defaultdict(list), {}
    for position, (address, value) in enumerate(objects(root).items()):
        positions[address] = position
        by_type[type(value)].append((position, value))
        for field in fields(value) if address not in shared else ():
            if field.name not in FIXED and field.getter(value) is not None:
                sites[f"{type(value).__name__}.{field.name}"].append((position, value, field))

    names = sorted(sites)
    while count:
        name = rng.choice(names)  # So that rare fields are met as often as common ones.
        position, owner, field = rng.choice(sites[name])

        def earlier(like, before=position):
            # One that comes later might hold the owner.
            return rng.choice([v for at, v in by_type[type(like)] if at < before] or [like])

        original = field.getter(owner)
        try:
            field.setter(owner, changed(original, earlier, rng))
        except TypeError:
            continue
        try:
            count -= 1
            yield name
        finally:
            field.setter(owner, original)
