"""The form for an endpoint."""

from django import forms

from effects import outbound

EVENTS = {
    "escalation.opened": "a case needs a person",
    "escalation.resolved": "a case has closed",
    "run.partial_effects": "a report of what a run left behind",
    "run.finished": "every run's ending",
}


class EndpointForm(forms.Form):
    url = forms.CharField(
        label="URL",
        max_length=outbound.URL_CHARS,
        widget=forms.URLInput(attrs={"placeholder": "https://example.com/webhooks/quiesce"}),
    )
    description = forms.CharField(max_length=200, required=False)
    events = forms.MultipleChoiceField(
        choices=[(kind, f"{kind}: {meaning}") for kind, meaning in EVENTS.items()],
        initial=list(EVENTS),
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": "Choose at least one event."},
    )
    allow_private = forms.BooleanField(
        label="Allow private addresses",
        required=False,
        help_text="For a receiver on this machine or inside your network.",
    )
