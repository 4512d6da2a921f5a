"""Signing in and out, and the pages for people and tokens."""

from django.contrib.auth.views import LogoutView
from django.urls import path

from . import account, admin_pages, oidc, signing_in

urlpatterns = [
    path("sign-in/", signing_in.SignIn.as_view(), name="sign-in"),
    path("sign-in/link/<slug:secret>", signing_in.link, name="link"),
    path("sign-in/oidc/", oidc.begin, name="oidc"),
    path("sign-in/oidc/return/", oidc.finish, name="oidc-return"),
    path("sign-out/", LogoutView.as_view(), name="sign-out"),
    path("account/", account.account, name="account"),
    path("people/", admin_pages.people_page, name="people"),
    path("people/<int:user_id>/link/", admin_pages.new_link, name="person-link"),
    path("people/<int:user_id>/role/", admin_pages.change_role, name="person-role"),
    path("people/<int:user_id>/remove/", admin_pages.remove_person, name="person-remove"),
    path("tokens/", admin_pages.tokens_page, name="tokens"),
    path("tokens/<int:token_id>/revoke/", admin_pages.revoke_token, name="token-revoke"),
]
