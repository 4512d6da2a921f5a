from django.urls import path

from escalations.cases import views

urlpatterns = [
    path("escalations/<slug:case_id>/", views.show, name="escalation"),
    path("escalations/<slug:case_id>/decide/", views.decide, name="escalation-decide"),
    path("escalations/<slug:case_id>/decide/<slug:action>/", views.confirm, name="escalation-confirm"),
    path("escalations/<slug:case_id>/corrective/", views.corrective, name="escalation-corrective"),
    path("escalations/<slug:case_id>/decisions/<int:revision>/", views.decision, name="escalation-decision"),
    path("escalations/<slug:case_id>/notes/", views.note, name="escalation-note"),
    path("escalations/<slug:case_id>/claim/", views.claim, name="escalation-claim"),
]
