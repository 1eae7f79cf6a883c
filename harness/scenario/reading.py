"""YAML files into checked models, with errors that name the file, line and key."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from harness.core.errors import InputError, suggest
from harness.core.files import MEGABYTE, read_text
from harness.scenario.fields import DECIMAL_COMMA, KeyProblem, Location

MAX_FILE_MB = 1
MAX_DEPTH = 20
MAX_VALUES = 20_000  # all three hold with aliases expanded
_MOST_PROBLEMS = 10  # that one message lists

Model = TypeVar("Model", bound=BaseModel)

# Keys whose values are names or paths, even if they look like numbers: `007`, or `4.10`.
_TEXT_KEYS = {
    *("name", "description", "extends", "airframe", "path", "betaflight", "policy", "start_from"),
    *("controller", "relative_to", "parameters", "device", "key_file"),
}


class Keys(dict[str, Any]):
    """A mapping that remembers where each key was written."""

    def __init__(self, where: str = "") -> None:
        super().__init__()
        self.start = where
        self.where: dict[str, str] = {}
        self.rank: dict[str, float] = {}  # higher for a key that was written later; by default 0


class _Loader(yaml.BaseLoader):
    """PyYAML's loader, made to keep each key's line and to stop as soon as a limit is passed."""

    def __init__(self, text: str, source: str, numbered: bool) -> None:
        super().__init__(text)
        self.source, self.numbered = source, numbered
        self.depth = self.values = self.characters = 0

    def where(self, mark: yaml.Mark | None) -> str:
        return f"{self.source}:{mark.line + 1}" if self.numbered and mark else self.source

    def count(self, mark: yaml.Mark, depth: int, values: int, text: object = "") -> None:
        self.values += values
        self.characters += len(text) if isinstance(text, str) else 0
        if depth > MAX_DEPTH:
            raise InputError(f"{self.where(mark)}: nested deeper than the limit of {MAX_DEPTH}")
        if self.values > MAX_VALUES or self.characters > MAX_FILE_MB * MEGABYTE:
            limit = f"{MAX_VALUES:,} values" if self.values > MAX_VALUES else f"{MAX_FILE_MB} MB"
            problem = f"more than the limit of {limit}, counting what aliases stand for"
            raise InputError(f"{self.where(mark)}: {problem}")

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        is_key = isinstance(parent, yaml.MappingNode) and index is None
        self.count(event.start_mark, self.depth, values=not is_key)
        if not self.check_event(yaml.AliasEvent):
            self.anchors.pop(event.anchor, None)  # YAML allows its reuse, but PyYAML does not
        elif event.anchor not in self.anchors or not self.anchors[event.anchor].end_mark:
            problem = f"no anchor '&{event.anchor}' before this"
            raise InputError(f"{self.where(event.start_mark)}: {problem}")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node

    def data(self, node: yaml.Node, path: tuple[str, ...]) -> Any:
        """A node's value. Each alias gets a copy of its own, which counts against the limits."""
        self.count(node.start_mark, len(path), 1, node.value)
        if isinstance(node, yaml.MappingNode):
            return self.mapping(node, path)
        if isinstance(node, yaml.SequenceNode):
            return [self.data(item, (*path, "")) for item in node.value]
        if node.tag == "null":
            return None
        if node.tag not in ("int", "float") or _is_text(path):
            return node.value
        return int(node.value) if node.tag == "int" else float(node.value)

    def mapping(self, node: yaml.MappingNode, path: tuple[str, ...]) -> Keys:
        keys, inherited = Keys(self.where(node.start_mark)), []
        for name, item in node.value:
            where = self.where(name.start_mark)
            if not isinstance(name, yaml.ScalarNode):
                raise InputError(f"{where}: a key must be plain text")
            self.count(name.start_mark, 0, 0, name.value)
            if (key := fold_case(name.value, path)) in keys:
                raise InputError(f"{where}: {key}: duplicate key, first given at {keys.where[key]}")
            value = self.data(item, (*path, key))
            merged = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(each, Keys) for each in merged):
                inherited += merged
            else:
                keys[key], keys.where[key] = value, where
        for base in inherited:
            for key in (key for key in base if key not in keys):
                keys[key], keys.where[key] = base[key], base.where[key]
        return keys


# YAML 1.2's scalars. PyYAML follows 1.1, where 1e-3 is text, 010 is 8 and 1:30 is 90. Words such
# as `on` and `no` stay text, and the schema decides what they mean.
for _tag, _pattern in {
    "null": r"|~|null",
    "int": r"[-+]?[0-9]{1,30}",
    "float": r"[-+]?([0-9]+(\.[0-9]*)?|\.[0-9]+)(e[-+]?[0-9]+)?",
}.items():
    _Loader.add_implicit_resolver(_tag, re.compile(f"(?i)({_pattern})$"), None)


def _is_text(path: tuple[str, ...]) -> bool:
    if path[:1] == ("controllers",) and len(path) > 2:
        if path[2] in ("params", "bounds"):  # whose keys are the user's own
            return False
        if path[2:] == ("c",):
            return True
    return bool(path) and path[-1] in _TEXT_KEYS


def fold_case(key: str, parent: tuple[str, ...]) -> str:
    """Keys ignore letter case, except the names that users give their controllers and `params`."""
    in_params = parent[:1] == ("controllers",) and not {"params", "bounds"}.isdisjoint(parent[2:])
    return key if in_params or parent in (("controllers",), ("controllers", "<<")) else key.lower()


def parse_yaml(text: str, source: str, *, numbered: bool = True, path: tuple[str, ...] = ()) -> Any:
    """One YAML document, whose mappings are `Keys`. `path` is where it will sit in a scenario."""
    text = text.replace("\xa0", " ")  # what a space becomes when it is pasted from a web page
    try:
        loader = _Loader(text, source, numbered)
        loader.check_node()  # steps over the start of the stream
        documents = [node for node in iter(loader.get_node, None) if node.tag != "null"]
    except yaml.MarkedYAMLError as error:
        tabs = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        where = loader.where(error.problem_mark)
        raise InputError(f"{where}: not valid YAML: {error.problem}{tabs}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    if len(documents) > 1:
        where = loader.where(documents[1].start_mark)
        raise InputError(f"{where}: only one document fits in a file")
    loader.values = 0  # counted again, with aliases expanded
    return loader.data(documents[0], path) if documents else None


def read_keys(path: Path) -> Keys:
    """A YAML file that holds a mapping."""
    data = parse_yaml(read_text(path, MAX_FILE_MB), str(path))
    if not isinstance(data, Keys):
        raise InputError(f"{path}:1: expected lines of the form 'key: value'")
    return data


def validate(model: type[Model], data: Any) -> Model:
    """Check data against a model, and raise `InputError` with a line for each problem."""
    try:
        return model.model_validate(data)
    except ValidationError as error:
        lines = dict.fromkeys(_describe(each, data) for each in error.errors()[:_MOST_PROBLEMS])
        raise InputError("\n".join(lines)) from None


def read_model(path: Path, model: type[Model]) -> Model:
    return validate(model, read_keys(path))


def blame(data: Any, location: Location, message: str) -> str:
    """`file:line: key: message`, with the line of the nearest key that was really written."""
    where = getattr(data, "start", "")
    for part in location:
        if isinstance(data, dict) and part in data:
            where = getattr(data, "where", {}).get(part, where)
            data = data[part]
        elif isinstance(data, list) and isinstance(part, int) and part < len(data):
            data = data[part]
            where = getattr(data, "start", where)
        else:
            break
    return ": ".join(filter(None, [where, ".".join(map(str, location)), message]))


def _describe(problem: ErrorDetails, data: Any) -> str:
    location, found = problem["loc"], problem["input"]
    context = problem.get("ctx", {})
    cause = context.get("error")
    if isinstance(cause, KeyProblem):
        location += cause.location
    if isinstance(cause, Exception):
        message = str(cause)
    elif problem["type"] == "missing":
        message = "this key is required"
    elif problem["type"] == "literal_error" and "'" in context["expected"]:
        choices = re.findall(r"'([^']*)'", context["expected"])
        message = f"unknown value '{found}'; {suggest(str(found), choices)}"
    elif problem["type"] in ("model_type", "dict_type"):
        message = "expected keys and values here"
    elif isinstance(found, dict) and "uniform" in found:
        message = "this cannot be a range, since all episodes share it; `sweep` can vary it"
    elif isinstance(found, str) and re.fullmatch(r"[-+]?\d+,\d+", found):
        message = f"'{found}' is not a number; {DECIMAL_COMMA}, and no thousands separator"
    else:
        shown = "nothing" if found is None else repr(found)[:60]
        message = f"{problem['msg'].replace('Input should be', 'expected')}, but found {shown}"
    return blame(data, location, message)
