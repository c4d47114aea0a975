"""What is wrong with a recipe, in plain words."""

import difflib
import json
import re
from typing import Any

import msgspec
from msgspec import inspect

UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*?)`(?: - at `\$\.(.*)`)?$", re.DOTALL)
PLACE = re.compile(r" - at `\$\.([\w.]+)[^`]*`$")
LEAST_LIKENESS = 0.7
HUGE = 1e5
"""An upper limit from here on only keeps out infinity, and is not worth saying."""


def describe_fault(error: msgspec.ValidationError, fields: dict[str, Any], kind: type) -> str:
    """A clause that names the field by its dotted name, and says what it must be."""
    unknown = UNKNOWN_FIELD.match(str(error))
    if unknown:
        return _describe_unknown(".".join(filter(None, [unknown[2], unknown[1]])), kind)
    place = PLACE.search(str(error))
    if place is None:
        return str(error)
    name = place[1]
    if error.__cause__:
        return f"in [{name}], {error.__cause__}"
    value: Any = fields
    for key in name.split("."):
        value = value[key]
    return f"{name} must be {_describe_type(_field_types(kind)[name])}, not {json.dumps(value, default=str)}"


def _describe_unknown(name: str, kind: type) -> str:
    """Suggest the field of that name in another table, or else one of a similar name in the same table."""
    table, _, field = name.rpartition(".")
    known = [other.rpartition(".") for other in _field_types(kind)]
    elsewhere = ["".join(parts) for parts in known if parts[2] == field]
    beside = {parts[2]: "".join(parts) for parts in known if parts[0] == table}
    similar = elsewhere or [beside[other] for other in difflib.get_close_matches(field, beside, cutoff=LEAST_LIKENESS)]
    return f"there is no field {name}" + (f", but there is {similar[0]}" if similar else "")


def _field_types(kind: type, prefix: str = "") -> dict[str, inspect.Type]:
    """The type of every field and table, by its dotted name."""
    types = {}
    for field in msgspec.structs.fields(kind):
        info = inspect.type_info(field.type)
        if isinstance(info, inspect.UnionType):  # TOML has no null, so only the other type can be written
            info = next(member for member in info.types if not isinstance(member, inspect.NoneType))
        types[prefix + field.name] = info
        if isinstance(info, inspect.StructType):
            types |= _field_types(info.cls, f"{prefix}{field.name}.")
    return types


def _describe_type(info: inspect.Type) -> str:
    match info:
        case inspect.BoolType():
            return "true or false"
        case inspect.IntType(multiple_of=None):
            return f"a whole number{_describe_range(info)}"
        case inspect.IntType():
            return f"a multiple of {info.multiple_of}{_describe_range(info)}"
        case inspect.FloatType():
            return f"a number{_describe_range(info)}"
        case inspect.EnumType():
            return "one of " + ", ".join(json.dumps(member.value) for member in info.cls)
        case inspect.LiteralType():
            return " or ".join(map(json.dumps, info.values))
        case inspect.TupleType():
            items = [_describe_type(item) for item in info.item_types]
            contents = f"each {items[0]}" if len(set(items)) == 1 else "; ".join(items)
            return f"a list of {len(items)} ({contents})"
        case inspect.VarTupleType():
            return f"a list of {info.min_length or 1} or more (each {_describe_type(info.item_type)})"
        case inspect.StructType():
            return "a table of fields"
    return "text in quotes"


def _describe_range(info: inspect.IntType | inspect.FloatType) -> str:
    limits = {"at least": info.ge, "above": info.gt, "at most": info.le, "below": info.lt}
    said = [f"{words} {limit:g}" for words, limit in limits.items() if limit is not None and limit < HUGE]
    return f" that is {' and '.join(said)}" if said else ""
