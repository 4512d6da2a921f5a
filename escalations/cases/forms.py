"""The forms of a case: any decision, and a corrective's arguments, made from its tool's JSON Schema."""

import json
import re
from typing import Any

import msgspec
from django import forms
from django.core.exceptions import ValidationError
from django.core.validators import ProhibitNullCharactersValidator

from effects.core import limits
from effects.core.values import MASK
from effects.core.words import Action
from effects.models import Tool
from effects.models.fields import choices
from escalations.correctives import BadArgument

_LEFT_OUT: Any = object()
_LINE_CHARS = 60
_NOT_TYPABLE = re.compile(r"[\x00-\x08\x0b-\x1f]")
_KINDS = {
    "string": "",
    "integer": "A whole number",
    "number": "A number",
    "decimal": "A decimal number, such as 12.50",
    "date": "A date, such as 2030-01-31",
    "date-time": "A date and time, such as 2030-01-31T09:30:00Z",
    "time": "A time, such as 09:30",
    "duration": "A duration, such as PT1H30M",
    "uuid": "A UUID",
    "array": "A list, as JSON",
    "object": "An object, as JSON",
    "json": "A JSON value, with any text in double quotes",
}
_WRITTEN_AS_JSON = frozenset({"integer", "number", "array", "object", "json", "choice"})


class Text(forms.CharField):
    """Browsers send each line break as CRLF."""

    def to_python(self, value: Any) -> str:
        return (super().to_python(value) or "").replace("\r\n", "\n")


def note_field(**attributes: Any) -> Text:
    return Text(label="Why", required=False, max_length=limits.MESSAGE_CHARS, widget=forms.Textarea(attributes))


class DecisionForm(forms.Form):
    action = forms.TypedChoiceField(choices=choices(Action), coerce=Action)
    revision = forms.IntegerField()
    note = note_field(rows=1, placeholder="Optional. It goes on the record.")


class ArgumentField(forms.Field):
    """One argument. Text that the person did not touch gives back the very value that it showed."""

    def __init__(self, name: str, schema: dict[str, Any], root: dict[str, Any], value: Any, *, secret: bool) -> None:
        self.value, self.needed = value, name in root.get("required", ())
        self.hidden = value == MASK or (secret and value is not _LEFT_OUT)
        listed = [schema] if "format" in schema else schema.get("anyOf", [schema])
        alternatives = [_resolved(each, root) for each in listed]
        typed = [each for each in alternatives if each.get("type") != "null"]
        self.nullable = len(typed) < len(alternatives)
        options = _options(typed[0]) if len(typed) == 1 and not secret and not self.hidden else None
        self.kind = "choice" if options else _kind(typed, value)
        self.shown = "" if self.hidden or value is _LEFT_OUT or value is None else self._text(value)
        hints = [schema.get("description", "").rstrip("."), _KINDS.get(self.kind), self._hint(schema, secret)]
        widget = self._widget(options, secret or self.hidden)
        help_text = "".join(f"{hint}. " for hint in hints if hint)
        super().__init__(label=name, required=False, initial=self.shown, widget=widget, help_text=help_text)
        self.validators.append(ProhibitNullCharactersValidator())

    def _text(self, value: Any) -> str:
        if self.kind not in _WRITTEN_AS_JSON:
            return str(value)
        return json.dumps(value, ensure_ascii=False, indent=None if self.kind == "choice" else 2)

    def _hint(self, schema: dict[str, Any], secret: bool) -> str:
        if self.hidden:
            return "Redacted: leave it empty to keep the hidden value"
        if secret:
            return "Redacted: it will not be shown again"
        if self.nullable:
            return "Leave it empty for none"
        return f"If empty, {json.dumps(schema['default'], ensure_ascii=False)}" if "default" in schema else ""

    def _widget(self, options: list[Any] | None, secret: bool) -> forms.Widget:
        if secret:
            return forms.PasswordInput({"placeholder": MASK if self.hidden else "", "autocomplete": "new-password"})
        if options:
            listed = [
                (self._text(option), option if isinstance(option, str) else self._text(option)) for option in options
            ]
            return forms.Select(choices=[("", ""), *listed])
        if self.kind in ("array", "object", "json"):
            return forms.Textarea({"rows": min(self.shown.count("\n") + 2, 12), "class": "mono", "spellcheck": "false"})
        if "\n" in self.shown or len(self.shown) > _LINE_CHARS:
            return forms.Textarea({"rows": 4})
        return forms.TextInput({"autocomplete": "off"})

    def clean(self, value: Any) -> Any:
        text = (value or "").replace("\r\n", "\n")
        self.run_validators(text)
        if text == self.shown and self.value is not _LEFT_OUT:
            return self.value
        if not text:
            if self.needed and not self.nullable:
                raise ValidationError("This argument is required.")
            return None if self.nullable else _LEFT_OUT
        if self.kind not in _WRITTEN_AS_JSON:
            return text if self.kind == "string" else text.strip()
        try:
            return msgspec.json.decode(text)
        except (msgspec.DecodeError, RecursionError):
            expected = _KINDS.get(self.kind, "One of the choices")
            raise ValidationError(f"This must be {expected[0].lower()}{expected[1:]}.") from None


def _resolved(schema: Any, root: dict[str, Any]) -> dict[str, Any]:
    """A schema may also be just `true`, or point into `$defs`."""
    if not isinstance(schema, dict):
        return {}
    target: dict[str, Any] = root.get("$defs", {}).get(schema.get("$ref", "").rpartition("/")[2], {})
    return target | schema


def _options(schema: dict[str, Any]) -> list[Any] | None:
    return [True, False] if schema.get("type") == "boolean" else schema.get("enum")


def _kind(alternatives: list[dict[str, Any]], value: Any) -> str:
    if len(alternatives) != 1 or (isinstance(value, str) and _NOT_TYPABLE.search(value)):
        return "json"
    named = (str(alternatives[0].get(keyword)) for keyword in ("format", "type"))
    return next((kind for kind in named if kind in _KINDS), "json")


class ArgumentsForm(forms.Form):
    """A field for each argument of a tool, and one for any others if the tool takes `**kwargs`."""

    _OTHERS = "**"

    def __init__(self, data: Any, tool: Tool, args: dict[str, Any]) -> None:
        super().__init__(data, prefix="arg", auto_id="%s")
        root = json.loads(tool.parameters)
        declared = root.get("properties", {})
        for name, schema in declared.items():
            value, secret = args.get(name, _LEFT_OUT), name in tool.redact
            self.fields[name] = ArgumentField(name, _resolved(schema, root), root, value, secret=secret)
        others = {name: value for name, value in args.items() if name not in declared}
        if others or root.get("additionalProperties"):
            self.fields[self._OTHERS] = ArgumentField("Other arguments", {"type": "object"}, {}, others, secret=False)

    def clean(self) -> None:
        others = self.cleaned_data.get(self._OTHERS, _LEFT_OUT)
        if others is not _LEFT_OUT and not isinstance(others, dict):
            self.add_error(self._OTHERS, "This must be an object, as JSON.")

    def arguments(self) -> dict[str, Any]:
        given = {name: value for name, value in self.cleaned_data.items() if value is not _LEFT_OUT}
        others: dict[str, Any] = given.pop(self._OTHERS, {})
        return given | {name: value for name, value in others.items() if name not in given}

    def refuse(self, error: BadArgument) -> None:
        self.add_error(error.argument if error.argument in self.fields else None, error.problem)

    def ask_for_secrets_again(self) -> None:
        """A page never holds a secret, so an empty field must not quietly bring back the old value."""
        for field in self:
            if field.widget_type == "password" and field.data and not field.errors:
                self.add_error(field.name, "Type it again: a redacted value is not sent back to the page.")
                field.field.widget.attrs["required"] = True
