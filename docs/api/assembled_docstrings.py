"""For the API reference: the estimators' docstrings are put together at import."""

import re

import griffe

#: griffe takes the first of a parameter's choices in braces for its default, whatever follows.
CHOICES = re.compile(r"^(\w+ : )\{([^}]*)\}", re.MULTILINE)


class AssembledDocstrings(griffe.Extension):
    """Give a class whose docstring has placeholders the text that it has at run time."""

    def on_instance(self, *, obj: griffe.Object, **_: object) -> None:
        if obj.docstring is None:
            return
        text = obj.docstring.value
        if obj.is_class and "{parameters}" in text:
            text = griffe.dynamic_import(obj.path).__doc__
        obj.docstring.value = CHOICES.sub(r"\1\2", text)
