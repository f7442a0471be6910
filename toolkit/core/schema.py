"""A tool's arguments have two faces: a JSON Schema for the model, and a check of what it sends.

Both come from one source, so they cannot disagree. That source is the function's type hints, a
pydantic class or a JSON Schema. The check is never optional: a schema is only a request.
"""

import copy
import math
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cached_property, lru_cache
from inspect import Parameter
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, Field, PydanticUserError, TypeAdapter, ValidationError, create_model
from pydantic.fields import FieldInfo
from pydantic_core import PydanticSerializationError, to_jsonable_python

from toolkit.core.calls import UnreadableArguments, parse_json
from toolkit.core.support.json_schema import Schema, json_types, tidy
from toolkit.core.support.schema_check import schema_validator
from toolkit.core.support.signature import Signature
from toolkit.core.support.validators import json_validator, other_names
from toolkit.util.errors import ArgumentError
from toolkit.util.language import tr
from toolkit.util.secrets import holds_secret

Values = dict[str, Any]
Problems = dict[str, str]


class Arguments:
    """What is common to the three sources. `schema` is the object schema that the model gets."""

    source: Any
    aliases: Mapping[str, str] = {}

    def __init__(self, schema: Schema, recursive: Schema, signature: Signature) -> None:
        self.description = str(schema.get("description") or "")
        self.properties: Schema = schema.get("properties") or {}
        self.schema = {"type": "object", **schema, "properties": self.properties}
        if recursive:
            self.schema["$defs"] = recursive
        self.hidden = signature.injected + signature.bound
        self.required = schema.get("required") or []
        self.is_open = schema.get(
            "additionalProperties", False
        ) is not False or not schema.keys().isdisjoint(
            ("patternProperties", "allOf", "anyOf", "oneOf")
        )

    def check(self, given: Values, notes: list[str]) -> Values:
        """Give the function's keyword arguments, or raise with every problem at once."""
        if isinstance(given, UnreadableArguments):
            reason = f"The arguments are not a valid JSON object ({given.reason}): {given.text}"
            raise ArgumentError(reason)
        values, problems = Values(), Problems()
        for name, value in given.items():
            if name in self.aliases and self.aliases[name] not in given.keys() | values.keys():
                name = self.aliases[name]
            if name in self.hidden or not (self.is_open or name in self.properties):
                problems[name] = (
                    f"no such parameter (there are: {', '.join(self.properties) or 'none'})"
                )
            elif value is None and name not in self.required and not self._allows(name, "null"):
                notes.append(tr("{name} was null, so its default was used.", name=name))
            else:
                values[name] = (
                    self._decoded(name, value, notes) if isinstance(value, str) else value
                )
        values = self._convert(values, problems)
        if problems:
            listed = "; ".join(
                f"{name}: {text}"[:300] for name, text in list(problems.items())[:20]
            )
            raise ArgumentError(f"Invalid arguments. {listed}", problems)
        return values

    def takes(self, name: str) -> bool:
        is_known = self.is_open or name in self.properties or name in self.aliases
        return is_known and name not in self.hidden

    def _convert(self, values: Values, problems: Problems) -> Values:
        raise NotImplementedError

    @cached_property
    def described(self) -> set[str]:
        """The parameters whose description the docstring does not replace."""
        return {
            name
            for name, part in self.properties.items()
            if isinstance(part, dict) and "description" in part
        }

    @cached_property
    def _types(self) -> dict[str, set[str]]:
        return {name: json_types(part) for name, part in self.properties.items()}

    def _allows(self, name: str, kind: str) -> bool:
        kinds = self._types.get(name, ("any",))
        return kind in kinds or "any" in kinds

    def _decoded(self, name: str, text: str, notes: list[str]) -> Any:
        """Models often send a list as the text "[3, 4]". Where text is allowed, it stays text."""
        if not self._allows(name, "string") and text.lstrip().startswith(("[", "{")):
            with suppress(ValueError, TypeError):
                value = parse_json(text, notes)
                notes.append(tr("{name} came as JSON inside a string, and was decoded.", name=name))
                return value
        return text


class FromHints(Arguments):
    """Each parameter has its own validator, so any name will do, even "model_config"."""

    def __init__(self, signature: Signature) -> None:
        self._validators: dict[str, Callable[[Any], Any]] = {}
        self._fields: dict[str, FieldInfo] = {}
        self._signature, self._described = signature, set[str]()
        recursive: Schema = {}
        parts = {name: self._add(each, recursive) for name, each in signature.visible.items()}
        schema: Schema = {"properties": parts}
        if required := [
            name for name, each in signature.visible.items() if self._is_required(each)
        ]:
            schema["required"] = required
        if signature.extra:
            schema["additionalProperties"] = self._add(signature.extra, recursive) or True
        super().__init__(schema, recursive, signature)
        self.described = self._described
        self.aliases = other_names(self._fields, self.properties)

    def _add(self, parameter: Parameter, recursive: Schema) -> Schema:
        hint, default, description = parameter.annotation, parameter.default, None
        if isinstance(default, FieldInfo) or hasattr(hint, "__metadata__"):
            field = self._fields[parameter.name] = _field(parameter)
            description = field.description
            default = (
                Parameter.empty if field.is_required() or field.default_factory else field.default
            )
            hint = _without_words(field)
        try:
            # Hints can be equal and still differ in order, as two Literals do; their reprs cannot.
            compile_hint = _compile if _is_hashable(hint) else _compile.__wrapped__
            self._validators[parameter.name], raw = compile_hint(hint, repr(hint))
        except PydanticUserError as error:
            raise TypeError(
                f"The parameter {parameter.name!r} is a {hint!r}, which has no JSON form. "
                "Use a simpler type, or pass the object with functools.partial or ToolRuntime."
            ) from error
        schema = tidy(raw, recursive)
        if description := description or _words(parameter.annotation):
            schema["description"] = description
            self._described.add(parameter.name)
        return (
            schema
            if default is Parameter.empty
            else {**schema, **_shown_default(parameter.name, default)}
        )

    def _is_required(self, parameter: Parameter) -> bool:
        field = self._fields.get(parameter.name)
        return field.is_required() if field else parameter.default is Parameter.empty

    def _convert(self, values: Values, problems: Problems) -> Values:
        converted, extra = {}, self._signature.extra
        for name, value in values.items():
            try:
                known = name if name in self.properties or not extra else extra.name
                converted[name] = self._validators[known](value)
            except ValidationError as error:
                _collect(error, problems, name)
        for name in self.required:
            if name not in values:
                problems[name] = "Field required"
        for name, field in self._fields.items():
            if name not in values and not field.is_required():
                converted[name] = field.get_default(
                    call_default_factory=True, validated_data=converted
                )
        return converted

    @cached_property
    def source(self) -> type[BaseModel]:
        """The same parameters as a pydantic class. A name that pydantic keeps becomes an alias."""
        fields: dict[str, Any] = {}
        for number, (name, parameter) in enumerate(self._signature.visible.items()):
            field = _field(parameter)
            default = (
                {"default_factory": field.default_factory}
                if field.default_factory
                else {"default": field.default}
            )
            taken = name.startswith(("_", "model_")) or hasattr(BaseModel, name)
            options: dict[str, Any] = {**default, "alias": name if taken else None}
            described = Field(description=self.properties[name].get("description"), **options)
            fields[f"field_{number}" if taken else name] = (_without_words(field), described)
        return create_model("Arguments", **fields)


class FromModel(Arguments):
    def __init__(self, model: type[BaseModel], signature: Signature, runs: bool) -> None:
        recursive: Schema = {}
        raw = model.model_json_schema()
        schema = tidy(raw, recursive)
        self.source, self._validate = model, json_validator(model.__pydantic_validator__, raw)
        super().__init__(schema, recursive, signature)
        self.schema.pop("description", None)
        by_name = any(map(model.model_config.get, ("validate_by_name", "populate_by_name")))
        self.aliases = other_names(model.model_fields, self.properties, by_name)
        if runs:
            _check_fit(model.model_fields, signature)
        for name, part in self.properties.items():
            if "default" in part and not _shown_default(name, part["default"]):
                del part["default"]

    def _convert(self, values: Values, problems: Problems) -> Values:
        try:
            return dict(self._validate(values))
        except ValidationError as error:
            _collect(error, problems)
            return {}


class FromJsonSchema(Arguments):
    def __init__(self, schema: Mapping[str, Any], signature: Signature, runs: bool) -> None:
        recursive: Schema = {}
        self.source = schema
        super().__init__(tidy(schema, recursive, titles=True), recursive, signature)
        if self.schema["type"] != "object" or not isinstance(self.properties, dict):
            raise ValueError(
                'A tool\'s schema must have the type "object", with named "properties".'
            )
        self._defaults = {
            name: part["default"]
            for name, part in self.properties.items()
            if name in signature.visible and isinstance(part, dict) and "default" in part
        }
        if runs:
            _check_fit(self.validator.schema["properties"], signature)

    @cached_property
    def validator(self) -> Any:
        return schema_validator(self.schema)

    def _convert(self, values: Values, problems: Problems) -> Values:
        for error in self.validator.iter_errors(values):
            problems[".".join(map(str, error.absolute_path)) or "arguments"] = error.message
        return {**copy.deepcopy(self._defaults), **values}


def _check_fit(names: Collection[str], signature: Signature) -> None:
    """Refuse, when the tool is defined, an `args_schema` that its function could never take."""
    for name in names:
        if name not in signature.visible and (
            not signature.extra or name in signature.injected + signature.bound
        ):
            raise TypeError(
                f"args_schema has {name!r}, but the function takes no such argument from a model."
            )
    for name, parameter in signature.visible.items():
        if name not in names and parameter.default is Parameter.empty:
            raise TypeError(f"The function needs {name!r}, but args_schema does not have it.")


def _field(parameter: Parameter) -> FieldInfo:
    if parameter.default is Parameter.empty:
        return FieldInfo.from_annotation(parameter.annotation)
    return FieldInfo.from_annotated_attribute(parameter.annotation, parameter.default)


def _words(hint: Any) -> str | None:
    """Give the text in `Annotated[int, "text"]`, also where that is one side of `... | None`."""
    sides = get_args(hint) if get_origin(hint) is Union else (hint,)
    marks = (mark for side in sides for mark in getattr(side, "__metadata__", ()))
    return next((mark for mark in marks if isinstance(mark, str)), None)


def _without_words(field: FieldInfo) -> Any:
    """Give a field's type with its constraints, but with no description or default."""
    marks = [item for item in field.metadata if not isinstance(item, str)]
    options = {
        key: value
        for key in ("discriminator", "examples", "json_schema_extra")
        if (value := getattr(field, key))
    }
    marks += [Field(**options)] if options else []
    return Annotated[field.annotation, *marks] if marks else field.annotation


def _is_hashable(hint: Any) -> bool:
    with suppress(TypeError):
        return isinstance(hash(hint), int)
    return False


@lru_cache(maxsize=1024)
def _compile(hint: Any, spelling: str) -> tuple[Callable[[Any], Any], Schema]:
    adapter = TypeAdapter(hint)
    schema = adapter.json_schema()
    return json_validator(adapter.validator, schema), schema


def _shown_default(name: str, default: Any) -> Schema:
    """Give `{"default": ...}`, unless the default is a secret or has no JSON form."""
    try:
        value = to_jsonable_python(default)
    except (PydanticSerializationError, ValueError):
        return {}
    if holds_secret(name, value) or (isinstance(value, float) and not math.isfinite(value)):
        return {}
    return {"default": value}


def _collect(error: ValidationError, problems: Problems, *prefix: str) -> None:
    for problem in error.errors(include_url=False):
        text = problem["msg"]
        if problem.get("ctx", {}).get("class_name") == type(problem["input"]).__name__:
            text = "Its class was defined again after the tool was. Run the tool's cell again"
        problems[".".join(map(str, (*prefix, *problem["loc"]))) or "arguments"] = text
