from django.urls import path

from escalations.queue import views

urlpatterns = [
    path("escalations/", views.show, name="queue"),
    path("escalations/bulk/<slug:action>/", views.bulk, name="queue-bulk"),
]
