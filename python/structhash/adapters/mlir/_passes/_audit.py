"""Which operations' traits the passes believe.

xDSL's dialects restate definitions that are kept elsewhere, and some call an operation pure that
sends a message, reads a clock or traps. So its traits count only for the operations listed here,
which were checked against MLIR's. A dialect of the user's own is its own authority.
"""

from xdsl.ir import Operation

_CHECKED = {
    "affine": "apply for if parallel yield",
    "arith": """
        addf addi addui_extended andi bitcast ceildivsi ceildivui cmpf cmpi constant divf divsi
        divui extf extui floordivsi fptosi fptoui index_cast maximumf maxnumf maxsi maxui minimumf
        minnumf minsi minui mulf muli mulsi_extended mului_extended negf ori remsi select shli
        shrsi shrui sitofp subf subi truncf trunci uitofp xori
    """,
    "builtin": "unrealized_conversion_cast",
    "cf": "switch",
    "complex": """
        abs add angle atan2 bitcast conj constant cos create div eq exp expm1 im log log1p mul neg
        neq pow re rsqrt sign sin sqrt sub tan tanh
    """,
    "linalg": """
        add broadcast conv_2d_nchw_fchw conv_2d_ngchw_fgchw conv_2d_ngchw_gfchw conv_2d_nhwc_fhwc
        conv_2d_nhwc_hwcf conv_2d_nhwgc_gfhwc copy exp fill generic index log matmul max min mul
        pooling_nchw_max quantized_matmul reduce select sqrt sub transpose yield
    """,
    "llvm": """
        add and ashr bitcast extractvalue fadd fcmp fdiv fmul fneg fpext fptosi fptoui fptrunc frem
        fsub getelementptr icmp insertelement insertvalue intr.ceil intr.copysign intr.cos intr.exp
        intr.exp2 intr.floor intr.fma intr.log intr.log10 intr.log2 intr.maximum intr.maxnum
        intr.minimum intr.minnum intr.pow intr.sin intr.smax intr.smin intr.sqrt intr.umax
        intr.umin intr.vector.reduce.fadd intr.vector.reduce.fmul inttoptr lshr mlir.addressof
        mlir.constant mlir.poison mlir.undef mlir.zero mul or ptrtoint return sdiv select sext shl
        shufflevector sitofp srem sub trunc udiv uitofp urem xor zext
    """,
    "math": """
        absf absi acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh ctlz ctpop cttz
        erf exp exp2 expm1 floor fma fpowi ipowi log log10 log1p log2 powf round roundeven rsqrt sin
        sinh sqrt tan tanh trunc
    """,
    "memref": """
        alloc alloca assume_alignment cast collapse_shape copy dealloc dim expand_shape
        extract_aligned_pointer_as_index extract_strided_metadata get_global load memory_space_cast
        rank reinterpret_cast store subview view
    """,
    "scf": "condition for if index_switch parallel reduce reduce.return while yield",
    "tensor": """
        cast collapse_shape concat dim empty expand_shape extract extract_slice from_elements insert
        insert_slice pad reshape splat yield
    """,
    "tosa": "add cos matmul mul reciprocal sin sub",
    "ub": "poison",
    "vector": "broadcast extract fma insert shuffle",
}
CHECKED = frozenset(
    f"{dialect}.{name}" for dialect, names in _CHECKED.items() for name in names.split()
)


def _is_xdsls(cls: type[Operation]) -> bool:
    """A subclass is the user's own operation only if it has a name of its own."""
    return any(
        base.__module__.startswith("xdsl.") and getattr(base, "name", None) == cls.name
        for base in cls.__mro__
    )


def is_trusted(cls: type[Operation]) -> bool:
    return cls.name in CHECKED or not _is_xdsls(cls)


def may_commute(cls: type[Operation]) -> bool:
    """MLIR does not call xDSL's others commutative, or as for `tosa.mul`, not in every operand."""
    return cls.name.startswith("arith.") or cls.name == "tosa.add" or not _is_xdsls(cls)


def gives_meaning(cls: type[Operation]) -> bool:
    """Whether an operation in its region may depend on it, as `linalg.index` does."""
    return cls.name.startswith("linalg.")
