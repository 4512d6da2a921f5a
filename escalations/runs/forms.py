"""The filters of the list of runs, which live in its URL."""

from django import forms
from django.core.validators import RegexValidator

from effects.core import limits
from effects.core.words import Status
from escalations.paging import Place

# Python turns a command line's undecodable bytes into surrogates, which no database accepts.
_TEXT = [RegexValidator("[\ud800-\udfff]", "It is not valid UTF-8.", inverse_match=True)]


class RunFilters(forms.Form):
    q = forms.CharField(label="The search", required=False, max_length=limits.KEY_CHARS, validators=_TEXT)
    status = forms.ChoiceField(
        required=False, choices=[("", "Any status"), *((status.value, status.capitalize()) for status in Status)]
    )
    scope = forms.CharField(
        label="The scope", required=False, max_length=limits.NAME_CHARS, strip=False, validators=_TEXT
    )
    before = forms.CharField(label="The page", required=False)

    def clean_before(self) -> Place | None:
        try:
            return Place.parse(text) if (text := self.cleaned_data["before"]) else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from error
