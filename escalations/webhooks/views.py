"""The pages for endpoints and their deliveries. Only admins see them: a URL is often a secret in itself."""

from collections.abc import Callable

from django.contrib import messages
from django.core.exceptions import BadRequest, ValidationError
from django.db.models import Count, OuterRef, Subquery
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods, require_POST, require_safe

from escalations.access import requires
from escalations.cases.story import counted
from escalations.models.webhooks import Attempt, Delivery, Endpoint
from escalations.webhooks import endpoints, queries
from escalations.webhooks.forms import EndpointForm
from escalations.webhooks.sending import Message

PAGE = 50
_WEBHOOKS = Endpoint.objects.filter(kind=Endpoint.Kind.WEBHOOK)


@requires("admin")
@require_safe
def index(request: HttpRequest) -> HttpResponse:
    return render(request, "webhooks/list.html", {"endpoints": queries.with_backlog()})


@requires("admin")
@require_http_methods(["GET", "HEAD", "POST"])
def add(request: HttpRequest) -> HttpResponse:
    def save(form: EndpointForm) -> HttpResponse:
        endpoint, secret = endpoints.add(**form.cleaned_data)
        return render(request, "webhooks/secret.html", {"endpoint": endpoint, "secret": secret})

    return _form_page(request, None, save)


@requires("admin")
@require_http_methods(["GET", "HEAD", "POST"])
def edit(request: HttpRequest, endpoint_id: int) -> HttpResponse:
    endpoint = get_object_or_404(_WEBHOOKS, pk=endpoint_id)

    def save(form: EndpointForm) -> HttpResponse:
        endpoints.change(endpoint, **form.cleaned_data)
        messages.success(request, "Saved.")
        return redirect("webhook", endpoint_id)

    return _form_page(request, endpoint, save)


def _form_page(
    request: HttpRequest, endpoint: Endpoint | None, save: Callable[[EndpointForm], HttpResponse]
) -> HttpResponse:
    initial = {name: getattr(endpoint, name) for name in EndpointForm.base_fields} if endpoint else None
    form = EndpointForm(request.POST if request.method == "POST" else None, initial=initial)
    if form.is_valid():
        try:
            return save(form)
        except ValidationError as error:
            form.add_error("url", ValidationError(error.messages))
    context = {"form": form, "endpoint": endpoint}
    return render(request, "webhooks/form.html", context, status=422 if form.errors else 200)


@requires("admin")
@require_safe
def detail(request: HttpRequest, endpoint_id: int) -> HttpResponse:
    endpoint = get_object_or_404(queries.with_backlog(), pk=endpoint_id)
    status, before = request.GET.get("status", ""), request.GET.get("before", "")
    deliveries = endpoint.deliveries.order_by("-id")
    if status in Delivery.Status.values:
        deliveries = deliveries.filter(status=status)
    if before.isdecimal() and len(before) < 19:
        deliveries = deliveries.filter(id__lt=int(before))
    attempts = Attempt.objects.filter(delivery=OuterRef("pk"))
    rows = list(
        deliveries.annotate(
            tries=Subquery(attempts.values("delivery").annotate(count=Count("*")).values("count")),
            error=Subquery(attempts.order_by("-id").values("error")[:1]),
        ).values("id", "type", "status", "created_at", "due_at", "failures", "event__run_id", "tries", "error")[
            : PAGE + 1
        ]
    )
    context = {
        "endpoint": endpoint,
        "deliveries": rows[:PAGE],
        "older": rows[PAGE - 1]["id"] if len(rows) > PAGE else None,
        "status": status,
        "statuses": Delivery.Status.choices,
    }
    return render(request, "webhooks/endpoint.html", context)


@requires("admin")
@require_POST
def act(request: HttpRequest, endpoint_id: int) -> HttpResponse:
    endpoint = get_object_or_404(Endpoint, pk=endpoint_id)
    match request.POST.get("action"):
        case "ping":
            return redirect("delivery", endpoint_id, endpoints.ping(endpoint).pk)
        case "rotate" if endpoint.kind == Endpoint.Kind.WEBHOOK:
            secret = endpoints.rotate(endpoint)
            context = {"endpoint": endpoint, "secret": secret, "overlap": endpoints.OVERLAP_HOURS}
            return render(request, "webhooks/secret.html", context)
        case "disable":
            endpoints.disable(endpoint, f"{request.user.get_username()} disabled it.")
        case "enable":
            endpoints.enable(endpoint)
        case "send":
            count = endpoints.send_again(endpoint, endpoint.deliveries.undelivered())
            messages.success(request, f"Sending {counted(count, 'message')} again.")
        case "discard":
            count = endpoints.discard(endpoint, endpoint.deliveries.all())
            messages.success(request, f"Discarded {counted(count, 'message')}.")
        case "remove":
            endpoints.remove(endpoint)
            messages.success(request, "The endpoint was removed.")
            return redirect("webhooks")
        case _:
            raise BadRequest("There is no such action on this endpoint.")
    return redirect("webhook", endpoint_id)


@requires("admin")
@require_http_methods(["GET", "HEAD", "POST"])
def delivery(request: HttpRequest, endpoint_id: int, delivery_id: int) -> HttpResponse:
    rows = Delivery.objects.filter(endpoint_id=endpoint_id, pk=delivery_id)
    found = get_object_or_404(rows.select_related("endpoint", "event"))
    if request.method == "POST":
        action = endpoints.discard if request.POST.get("action") == "discard" else endpoints.send_again
        action(found.endpoint, rows)
        return redirect("delivery", endpoint_id, delivery_id)
    attempts = list(found.attempts.order_by("-id")[:PAGE])
    version = f"{found.status}-{found.claims}-{attempts[0].pk if attempts else 0}"
    if request.GET.get("seen") == version:
        return HttpResponse(status=204)
    message, signed = Message.of(found), found.endpoint.kind == Endpoint.Kind.WEBHOOK
    context = {
        "endpoint": found.endpoint,
        "delivery": found,
        "attempts": attempts,
        "version": version,
        "message_id": signed and message.id,
        "body": message.payload.decode() if signed else found.body or None,
    }
    return render(request, "webhooks/delivery.html", context)
