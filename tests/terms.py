"""Random `lang.Foreign` terms with heavy sharing, shadowing and reuse, and their near misses."""

from hypothesis import strategies as st
from lang import Foreign as F

MAX_UNFOLDED = 1500
FORMS = ["op", "op", "lam", "lam", "lam2", "pi", "let", "define", "define"]
FORMS += ["function", "named", "draw", "large", "wide", "swap"]

small = st.integers(0, 5)
step = st.tuples(st.sampled_from(FORMS), small, small, small, small)


def make_variables():
    n, m = F.Var("n"), F.Var("m")
    return [
        n,
        m,
        F.Var("x"),
        F.Var("f", "float32"),
        *(F.Var("t", F.Op("vec", (v,))) for v in (n, m)),
    ]


def build(steps, variables, symbol):
    """Each step makes a term from two variables and two earlier terms."""
    terms = [(symbol, 1), (0, 1), *((var, 2) for var in reversed(variables))]
    for form, i, j, k, m in steps:
        v, w = variables[i], variables[j]
        (a, a_size), (b, b_size) = terms[-1 - k // 2], terms[-1 - (m * 3 + k) % len(terms)]
        size = a_size + b_size + 4
        match form:
            case "op":
                term = F.Op("add", (a, v, b))
            case "lam":
                term = F.Lam(v, a)
            case "lam2":
                term = F.Lam((v, w), (a, b))
            case "pi":
                term = F.Pi((v, w), a)
            case "let":
                term = F.Let(v, b, a)
            case "define":
                term = (b, F.Define(v, a))
            case "function":
                term = F.Function((v,), (a, b))
            case "named":
                term = F.Named(v, (w,), (a, b))
            case "draw":
                term = F.Draw(a)
            case "large":
                term = F.Op("large", (a, *(F.Op(n, (v, w)) for n in range(40))))
                size += 160
            case "wide":
                extra = tuple(F.Var("e") for _ in range(70))
                term = F.Lam(extra, F.Op("wide", (v, *extra, a)))
                size += 140
            case "swap":
                term = (F.Lam(v, F.Lam(w, a)), F.Lam(w, F.Lam(v, a)))
                size += a_size
        if size <= MAX_UNFOLDED:
            terms.append((term, size))
    return terms[-1][0]


def unshare(term):
    """A copy in which only variables, draws and symbols are shared."""
    if isinstance(term, tuple):
        return tuple(map(unshare, term))
    if isinstance(term, F.Var | F.Draw | F.Symbol | int | str):
        return term
    return type(term)(*(unshare(getattr(term, name)) for name in term.__match_args__))


@st.composite
def families(draw):
    """A term and its relatives: renamed, unshared, rewired and changed in one step."""
    steps = draw(st.lists(step, min_size=3, max_size=14))
    variables, symbol = make_variables(), F.Symbol("s")
    term = build(steps, variables, symbol)
    changed = list(steps)
    where, part = draw(st.integers(0, len(steps) - 1)), draw(st.integers(0, 4))
    changed[where] = (*steps[where][:part], draw(step)[part], *steps[where][part + 1 :])
    rewired = list(variables)
    rewired[draw(small)] = variables[draw(small)]
    swapped = [variables[i] for i in (1, 0, 2, 3, 5, 4)]
    family = [
        term,
        unshare(term),
        build(steps, make_variables(), symbol),
        build(steps, swapped, symbol),
        build(steps, rewired, symbol),
        build(changed, variables, symbol),
    ]
    # The same subterm object under different binders.
    n, m = variables[:2]
    return [*family, F.Lam((n, m), term), F.Lam((m, n), term), F.Lam((m, n), family[3])]
