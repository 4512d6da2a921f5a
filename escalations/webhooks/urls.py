from django.urls import path

from escalations.webhooks import views

urlpatterns = [
    path("webhooks/", views.index, name="webhooks"),
    path("webhooks/new/", views.add, name="add-webhook"),
    path("webhooks/<int:endpoint_id>/", views.detail, name="webhook"),
    path("webhooks/<int:endpoint_id>/edit/", views.edit, name="edit-webhook"),
    path("webhooks/<int:endpoint_id>/actions/", views.act, name="webhook-actions"),
    path("webhooks/<int:endpoint_id>/deliveries/<int:delivery_id>/", views.delivery, name="delivery"),
]
