"""Everything that the extension module calls back into, by name."""

from structhash._dtypes import element_encoding
from structhash._errors import handle_interrupt, located
from structhash._mismatch import make_mismatch, restate
from structhash._names import require_stable_names
from structhash._nodes import define_undecorated, require_only_fields
from structhash._options import keywords, parse_filter
from structhash._pickling import fields_changed, reduce_key
from structhash._plans import ABSENT, plan_for
from structhash._repr import bounded_repr
from structhash._tensor import Tensor, export_array, not_strings, string_elements

__all__ = [
    "ABSENT",
    "Tensor",
    "bounded_repr",
    "define_undecorated",
    "element_encoding",
    "export_array",
    "fields_changed",
    "handle_interrupt",
    "keywords",
    "located",
    "make_mismatch",
    "not_strings",
    "parse_filter",
    "plan_for",
    "reduce_key",
    "require_only_fields",
    "require_stable_names",
    "restate",
    "string_elements",
]
