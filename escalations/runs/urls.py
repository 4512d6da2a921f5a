from django.urls import path

from escalations.runs import views

urlpatterns = [
    path("runs/", views.runs, name="runs"),
    path("runs/<slug:run_id>/", views.run, name="run"),
    path("runs/<slug:run_id>/abort/", views.abort, name="abort-run"),
    path("runs/<slug:run_id>/effects/<slug:effect_id>/", views.effect, name="effect"),
]
