"""`Name`: a ready-made variable."""

from structhash._nodes import node


@node(kind="var", identity="value", name="structhash.Name")
class Name:
    """The variable that a value names, for IRs whose binders hold plain strings.

    Two with equal values are one variable. Where it is bound it renames, and where it is free it
    matches by its value. A `key=` function may return one.
    """

    __module__ = "structhash"
    value: object
