from django.urls import path

from escalations.reports import views

urlpatterns = [
    path("reports/", views.index, name="reports"),
    path("reports/schema.json", views.schema, name="report-schema"),
    path("runs/<slug:run_id>/report/", views.page, name="report"),
    path("runs/<slug:run_id>/report.json", views.as_json, name="report-json"),
]
