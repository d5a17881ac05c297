"""The laws on random terms, with the oracle as judge."""

import pickle
from itertools import combinations, permutations

import oracle
import pytest
import structhash as sh
from checks import assert_verdict
from hypothesis import given, settings
from lang import LANGUAGES, Foreign, Nodes, translate
from terms import families

each_language = pytest.mark.parametrize("language", LANGUAGES)
each_mapping = pytest.mark.parametrize("mapped", [False, True])


@each_language
@each_mapping
@settings(max_examples=60)
@given(family=families())
def test_every_function_agrees_with_the_oracle(language, mapped, family):
    forms = [oracle.canonical(term, mapped) for term in family]
    terms = translate(tuple(family), LANGUAGES[language], {})
    for i, j in [(0, 0), (0, 1), (0, 2), (0, 3), (0, 4), (0, 5), (6, 7), (6, 8)]:
        assert_verdict(terms[i], terms[j], forms[i] == forms[j], map_free_vars=mapped)
    assert sh.dedup(terms, map_free_vars=mapped) == [forms.index(form) for form in forms]


@each_language
@each_mapping
@settings(max_examples=25)
@given(family=families())
def test_compare_is_a_total_order_that_ignores_renaming(language, mapped, family):
    forms = [oracle.canonical(term, mapped) for term in family]
    terms = translate(tuple(family), LANGUAGES[language], {})
    order = [[sh.compare(a, b, map_free_vars=mapped) for b in terms] for a in terms]
    for i, j in combinations(range(len(terms)), 2):
        assert order[i][j] == -order[j][i]
        assert (order[i] == order[j]) == (forms[i] == forms[j])
    for i, j, k in permutations(range(len(terms)), 3):
        assert not (order[i][j] <= 0 and order[j][k] <= 0 and order[i][k] > 0)


@each_language
@settings(max_examples=60)
@given(family=families())
def test_free_vars_come_in_order_of_first_occurrence(language, family):
    memo = {}
    for term in family:
        found = sh.free_vars(translate(term, LANGUAGES[language], memo))
        expected = [memo[id(var)][1] for var in oracle.free_vars(term)]
        assert list(found) == expected


@settings(max_examples=60)
@given(family=families())
def test_hashing_the_parts_first_changes_no_hash(family):
    memo = {}
    cold, warm = translate(family[6], Nodes, {}), translate(family[6], Nodes, memo)
    if "Symbol" not in repr(cold):
        assert sh.fingerprint(cold, map_free_vars=True) == sh.fingerprint(warm, map_free_vars=True)
    before = [sh.structural_hash(warm, map_free_vars=mapped) for mapped in (False, True)]
    for _, part in memo.values():
        sh.structural_hash(part)
        sh.structural_hash(part, map_free_vars=True)
    rebuilt = sh.replace(warm)
    assert [sh.structural_hash(rebuilt, map_free_vars=m) for m in (False, True)] == before


@settings(max_examples=40)
@given(family=families())
def test_operators_and_pickle_keep_the_verdicts(family):
    forms = [oracle.canonical(term) for term in family]
    terms = [Nodes.Op("root", (term,)) for term in translate(tuple(family), Nodes, {})]
    for nodes in terms, pickle.loads(pickle.dumps(terms)):
        assert [nodes.index(node) for node in nodes] == [forms.index(form) for form in forms]
        assert len(set(nodes)) == len(set(forms))


@each_language
@settings(max_examples=30)
@given(family=families())
def test_closed_terms_equal_their_renamed_copies(language, family):
    def close(term):
        term = Foreign.Function((), term)
        # Binding a variable reads its type anew, which can show more free variables.
        while free := oracle.free_vars(term):
            term = Foreign.Pi(tuple(free), term)
        return term

    closed = tuple(map(close, family[:6]))
    forms = [oracle.canonical(term) for term in closed]
    terms = translate(closed, LANGUAGES[language], {})
    assert forms[0] == forms[2]
    for form, term in zip(forms[2:], terms[2:], strict=True):
        assert_verdict(terms[0], term, forms[0] == form)


@each_mapping
@settings(max_examples=40)
@given(family=families())
def test_a_dicts_order_is_invisible_and_its_wiring_is_not(ir, mapped, family):
    terms = translate(tuple(family), ir, {})
    expected = oracle.canonical((family[0], family[6]), mapped)
    for i, j in (1, 6), (0, 7), (3, 8), (4, 6):
        equal = oracle.canonical((family[i], family[j]), mapped) == expected
        a, b = {"p": terms[0], "q": terms[6]}, {"q": terms[j], "p": terms[i]}
        assert_verdict(a, b, equal, map_free_vars=mapped)


@pytest.mark.parametrize("ignored", ["type", "value", "arg", "args"])
@settings(max_examples=25)
@given(family=families())
def test_ignoring_a_field_is_like_emptying_it(ir, ignored, family):
    emptied = translate(tuple(family), Foreign, {}, emptied=ignored)
    forms = [oracle.canonical(term, map_free_vars=True) for term in emptied]
    found = sh.dedup(translate(tuple(family), ir, {}), map_free_vars=True, ignore={ignored})
    assert found == [forms.index(form) for form in forms]
