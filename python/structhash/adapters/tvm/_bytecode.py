"""Checks that a hook's code does nothing that its stand-ins would miss."""

import dis
import types
from collections.abc import Iterator

# Each of these only moves values about, or asks them through a method that a stand-in defines or
# lacks. Any other instruction is refused, so a new Python cannot add a way around the stand-ins.
_KNOWN = """
    BINARY_OP BINARY_SLICE COMPARE_OP CONTAINS_OP TO_BOOL UNARY_INVERT UNARY_NEGATIVE UNARY_NOT
    BUILD_LIST BUILD_MAP BUILD_SET BUILD_SLICE BUILD_STRING BUILD_TUPLE DICT_MERGE DICT_UPDATE
    LIST_APPEND LIST_EXTEND MAP_ADD SET_ADD SET_UPDATE UNPACK_EX UNPACK_SEQUENCE
    CONVERT_VALUE FORMAT_SIMPLE FORMAT_WITH_SPEC
    CALL CALL_FUNCTION_EX CALL_KW MAKE_FUNCTION SET_FUNCTION_ATTRIBUTE PUSH_NULL
    RESUME RETURN_GENERATOR RETURN_VALUE YIELD_VALUE RAISE_VARARGS RERAISE
    END_FOR FOR_ITER GET_ITER POP_ITER JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT JUMP_FORWARD
    POP_JUMP_IF_FALSE POP_JUMP_IF_NONE POP_JUMP_IF_NOT_NONE POP_JUMP_IF_TRUE NOT_TAKEN
    LOAD_ATTR LOAD_COMMON_CONSTANT LOAD_CONST LOAD_DEREF LOAD_GLOBAL LOAD_SMALL_INT
    LOAD_FAST LOAD_FAST_AND_CLEAR LOAD_FAST_BORROW LOAD_FAST_BORROW_LOAD_FAST_BORROW
    LOAD_FAST_CHECK LOAD_FAST_LOAD_FAST DELETE_FAST
    STORE_DEREF STORE_FAST STORE_FAST_LOAD_FAST STORE_FAST_STORE_FAST
    COPY COPY_FREE_VARS MAKE_CELL NOP POP_TOP SWAP
    INTRINSIC_LIST_TO_TUPLE INTRINSIC_STOPITERATION_ERROR INTRINSIC_UNARY_POSITIVE
"""
_ALLOWED = frozenset(_KNOWN.split())
# For the refusal, what an instruction looks like in the source.
_SYNTAX = {
    "IS_OP": "`is`",
    "MATCH_": "`match`",
    "IMPORT_": "`import`",
    "PUSH_EXC_INFO": "`try`",
    "LOAD_SPECIAL": "`with`",
    "STORE_": "an assignment to something other than a local variable",
}


class UnknownCodeError(Exception):
    """Its argument is what the code uses."""


def outside_names(code: types.CodeType) -> list[tuple[str, bool, str | None]]:
    """Return each name that the code takes from outside, or raise `UnknownCodeError`.

    With it come whether it is a global, and the attribute that is then read of it, if any.
    """
    names = []
    for instruction, previous in _instructions(code):
        opname, name = instruction.opname, instruction.argval
        if opname == "CALL_INTRINSIC_1":
            opname = instruction.argrepr
        if opname == "IS_OP" and previous and _is_never_a_stand_in(previous):
            continue
        if opname not in _ALLOWED or (opname == "STORE_DEREF" and name in code.co_freevars):
            spellings = (text for start, text in _SYNTAX.items() if opname.startswith(start))
            raise UnknownCodeError(next(spellings, f"the instruction {opname}"))
        # A generator's frame leads to every builtin.
        if opname == "LOAD_ATTR" and (name.startswith("__") or name == "gi_frame"):
            raise UnknownCodeError(name)
        load, attribute = (previous, name) if opname == "LOAD_ATTR" else (instruction, None)
        if load and load.opname == "LOAD_GLOBAL":
            names.append((load.argval, True, attribute))
        elif load and load.opname == "LOAD_DEREF" and load.argval in code.co_freevars:
            names.append((load.argval, False, attribute))
    return names


def _is_never_a_stand_in(load: dis.Instruction) -> bool:
    """Python itself tests `all`, `any` and `tuple` with `is`, before it inlines them."""
    is_none = load.opname == "LOAD_CONST" and load.argval is None
    return is_none or load.opname == "LOAD_COMMON_CONSTANT"


def _instructions(code: types.CodeType) -> Iterator[tuple[dis.Instruction, dis.Instruction | None]]:
    """Each instruction, nested code's too, with the one that always runs just before it."""
    previous = None
    for instruction in dis.get_instructions(code):
        if instruction.is_jump_target:
            previous = None
        if instruction.opname != "EXTENDED_ARG":
            yield instruction, previous
            previous = instruction
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from _instructions(constant)
