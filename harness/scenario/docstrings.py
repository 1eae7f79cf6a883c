"""The docstrings under a section's keys, as their descriptions.

Pydantic's `use_attribute_docstrings` would parse the source at every start, for 0.1 s.
"""

import ast
import inspect
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from harness.scenario.fields import Section


def describe_keys(base: type[Section] = Section) -> Iterator[type[Section]]:
    """Give descriptions to the keys of every section that has been imported, and yield each."""
    for section in base.__subclasses__():
        for name, field in section.model_fields.items():
            owner = next(each for each in section.__mro__ if name in inspect.get_annotations(each))
            field.description = _docstrings(owner).get(name, field.description)
        yield section
        yield from describe_keys(section)


@cache
def _docstrings(section: type) -> dict[str, str]:
    try:
        definition = ast.parse(inspect.getsource(section)).body[0]
    except (OSError, IndentationError):  # a class that a function made
        return {}
    assert isinstance(definition, ast.ClassDef)
    return {
        ast.unparse(key.target): inspect.cleandoc(ast.literal_eval(text.value))
        for key, text in pairwise(definition.body)
        if isinstance(key, ast.AnnAssign) and isinstance(text, ast.Expr)
    }
