"""YAML files into checked models, with errors that name the file, line and key."""

import re
from collections.abc import Iterator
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

# YAML 1.2's numbers. PyYAML follows 1.1, where 1e-3 is text, 010 is 8 and 1:30 is 90. Words such
# as `on` and `no` stay text, and the schema decides what they mean.
_INTEGER = re.compile(r"[-+]?[0-9]{1,30}")
_FLOAT = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?")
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


class _Builder:
    """Builds data from the parser's events, so that limits hold before memory is spent."""

    def __init__(self, text: str, source: str, numbered: bool) -> None:
        self.source, self.numbered = source, numbered
        self.events = self.without_aliases(yaml.parse(text, Loader=yaml.SafeLoader))
        self.values = self.characters = 0

    def where(self, event: Any) -> str:
        return f"{self.source}:{event.start_mark.line + 1}" if self.numbered else self.source

    def without_aliases(self, events: Iterator[Any]) -> Iterator[Any]:
        """Each alias is replaced by its anchor's events, as though they were written again."""
        past: list[Any] = []
        starts: list[int] = []  # of the collections that are still open
        anchors: dict[str, slice] = {}
        for event in events:
            new = [event]
            if isinstance(event, yaml.AliasEvent):
                if event.anchor not in anchors:
                    problem = f"no anchor '&{event.anchor}' before this"
                    raise InputError(f"{self.where(event)}: {problem}")
                new = past[anchors[event.anchor]]
            elif isinstance(event, yaml.CollectionStartEvent):
                starts.append(len(past))
            elif isinstance(event, yaml.CollectionEndEvent):
                start = starts.pop()
                anchors[past[start].anchor] = slice(start, len(past) + 1)
            elif isinstance(event, yaml.ScalarEvent) and event.anchor:
                anchors[event.anchor] = slice(len(past), len(past) + 1)
            self.characters += sum(len(getattr(each, "value", "")) for each in new)
            if self.characters > MAX_FILE_MB * MEGABYTE:
                raise self.over(event, f"{MAX_FILE_MB} MB")
            past += new
            yield from new

    def over(self, event: Any, limit: str) -> InputError:
        return InputError(
            f"{self.where(event)}: more than the limit of {limit}, counting what aliases stand for"
        )

    def value(self, event: Any, path: tuple[str, ...]) -> Any:
        if len(path) > MAX_DEPTH:
            raise InputError(f"{self.where(event)}: nested deeper than the limit of {MAX_DEPTH}")
        self.values += 1
        if self.values > MAX_VALUES:
            raise self.over(event, f"{MAX_VALUES:,} values")
        if isinstance(event, yaml.MappingStartEvent):
            return self.mapping(event, path)
        if isinstance(event, yaml.SequenceStartEvent):
            return [self.value(item, (*path, "")) for item in self.until(yaml.SequenceEndEvent)]
        if event.style or event.tag:
            return event.value
        if event.value.lower() in ("", "~", "null"):
            return None
        return event.value if path and path[-1] in _TEXT_KEYS else _number_or_text(event.value)

    def until(self, end: type) -> Iterator[Any]:
        while not isinstance(event := next(self.events), end):
            yield event

    def mapping(self, start: Any, path: tuple[str, ...]) -> Keys:
        keys, inherited = Keys(self.where(start)), []
        for event in self.until(yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise InputError(f"{self.where(event)}: a key must be plain text")
            key = fold_case(event.value, path)
            if key in keys:
                raise InputError(
                    f"{self.where(event)}: {key}: duplicate key, first given at {keys.where[key]}"
                )
            value = self.value(next(self.events), (*path, key))
            merged = value if isinstance(value, list) else [value]
            if key == "<<" and all(isinstance(each, Keys) for each in merged):
                inherited += merged
            else:
                keys[key], keys.where[key] = value, self.where(event)
        for base in inherited:
            for key in (key for key in base if key not in keys):
                keys[key], keys.where[key] = base[key], base.where[key]
        return keys


def fold_case(key: str, parent: tuple[str, ...]) -> str:
    """Keys ignore letter case, except the names that users give their controllers."""
    return key if parent in (("controllers",), ("controllers", "<<")) else key.lower()


def _number_or_text(text: str) -> Any:
    if _INTEGER.fullmatch(text):
        return int(text)
    return float(text) if _FLOAT.fullmatch(text) else text


def parse_yaml(text: str, source: str, *, numbered: bool = True, path: tuple[str, ...] = ()) -> Any:
    """One YAML document, whose mappings are `Keys`. `path` is where it will sit in a scenario."""
    text = text.replace("\xa0", " ")  # what a space becomes when it is pasted from a web page
    builder = _Builder(text, source, numbered)
    documents: list[Any] = []
    try:
        for event in builder.events:
            if isinstance(event, yaml.DocumentStartEvent):
                document = builder.value(next(builder.events), path)
                if document is not None and documents:
                    raise InputError(f"{builder.where(event)}: only one document fits in a file")
                documents += [] if document is None else [document]
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if numbered and error.problem_mark else ""
        tabs = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}{tabs}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None
    return documents[0] if documents else None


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
