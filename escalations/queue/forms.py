"""The queue's filters, which live in its URL, and a bulk decision."""

from typing import Any

from django import forms
from django.core.exceptions import ValidationError

from effects.core import limits
from effects.core.words import Action, EscalationStatus
from effects.models.fields import choices
from escalations.cases.forms import note_field
from escalations.cases.story import CAUSES
from escalations.decisions import BULK_LIMIT, Choice
from escalations.queue.queries import Filters


class FilterForm(forms.Form):
    q = forms.CharField(label="The search", required=False, max_length=limits.KEY_CHARS)
    deep = forms.BooleanField(required=False)
    status = forms.ChoiceField(required=False, choices=choices(EscalationStatus))
    cause = forms.ChoiceField(required=False, choices=list(CAUSES.items()))
    tool = forms.CharField(required=False, max_length=limits.NAME_CHARS)
    scope = forms.CharField(required=False, max_length=limits.NAME_CHARS)
    assignee = forms.CharField(required=False, max_length=200)
    after = forms.CharField(required=False, max_length=200)
    start = forms.IntegerField(required=False, min_value=0)

    def filters(self) -> Filters:
        given = {name: value for name, value in self.cleaned_data.items() if value and name not in ("after", "start")}
        return Filters(**given)


class _Cases(forms.Field):
    """Checkboxes whose values are `id:revision`."""

    widget = forms.MultipleHiddenInput
    default_error_messages = {"required": "No case was ticked, so nothing was decided."}

    def to_python(self, value: Any) -> list[tuple[str, int]]:
        pairs = [entry.rpartition(":") for entry in value or ()]
        if len(pairs) > BULK_LIMIT:
            raise ValidationError(f"At most {BULK_LIMIT} escalations can be decided at once.")
        return [(forms.SlugField().clean(name), forms.IntegerField().clean(revision)) for name, _, revision in pairs]


class BulkForm(forms.Form):
    case = _Cases()
    note = note_field(rows=1, placeholder="Optional. It goes on the record of each case.")

    def choices(self, action: Action) -> list[Choice]:
        return [
            Choice(name, revision, action, self.cleaned_data["note"]) for name, revision in self.cleaned_data["case"]
        ]
