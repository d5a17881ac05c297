"""The seam for an IR with regions, symbols, effects and edits. `docs/adapters.md` is its guide.

An adapter only translates. Hashing, comparing, renaming and deciding what may merge are done by
structhash, on the translation.
"""

from structhash._adapter import Adapter, Link, Merge, Redirect, install
from structhash._errors import UnreadableError
from structhash._mismatch import Surroundings

__all__ = ["Adapter", "Link", "Merge", "Redirect", "Surroundings", "UnreadableError", "install"]
