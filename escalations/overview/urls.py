from django.urls import path

from escalations.metrics import metrics
from escalations.overview import views

urlpatterns = [
    path("overview/", views.overview, name="overview"),
    path("overview/tools/", views.control, name="tool-control"),
    path("metrics", metrics, name="metrics"),
]
