"""Everything that the extension module calls back into, by name."""

from structhash._arrays import export_array
from structhash._dtypes import element_encoding
from structhash._errors import handle_interrupt, located
from structhash._fingerprints import finish_fingerprint
from structhash._graph_mismatch import match_nodes
from structhash._mismatch import make_mismatch, restate
from structhash._nodes import define_undecorated, require_only_fields
from structhash._options import keywords, parse_filter
from structhash._pickling import fields_changed, reduce_key
from structhash._plans import ABSENT, plan_for
from structhash._repr import bounded_repr
from structhash._tensor import Tensor, not_strings, string_elements

__all__ = [
    "ABSENT",
    "Tensor",
    "bounded_repr",
    "define_undecorated",
    "element_encoding",
    "export_array",
    "fields_changed",
    "finish_fingerprint",
    "handle_interrupt",
    "keywords",
    "located",
    "make_mismatch",
    "match_nodes",
    "not_strings",
    "parse_filter",
    "plan_for",
    "reduce_key",
    "require_only_fields",
    "restate",
    "string_elements",
]
