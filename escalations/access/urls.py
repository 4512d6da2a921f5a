from django.contrib.auth.views import LogoutView
from django.urls import path
from django.views.generic import TemplateView

from . import requires, signing_in

urlpatterns = [
    path("sign-in/", signing_in.sign_in, name="sign-in"),
    path("sign-in/link/<slug:secret>", signing_in.link, name="link"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", requires("viewer")(TemplateView.as_view(template_name="base.html")), name="account"),
    path("people/", requires("admin")(TemplateView.as_view(template_name="base.html")), name="people"),
    path("tokens/", requires("admin")(TemplateView.as_view(template_name="base.html")), name="tokens"),
]
