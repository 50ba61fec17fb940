"""For the API reference: the estimators' docstrings are put together at import."""

import griffe


class AssembledDocstrings(griffe.Extension):
    """Give a class that assigns to ``__doc__`` the text that it has at run time."""

    def on_class_members(self, *, cls: griffe.Class, agent: griffe.Visitor, **_: object) -> None:
        if "__doc__" in cls.members:
            text = griffe.dynamic_import(cls.path).__doc__
            cls.docstring = griffe.Docstring(text, parent=cls, parser=agent.docstring_parser)
