# Alert rules for Quiesce's /metrics. They expect the scrape job to be named "quiesce".
# Every web process reports the whole ledger, so the rules take the max over instances, never the sum.
groups:
  - name: quiesce
    rules:
      - alert: QuiesceDown
        expr: absent(up{job="quiesce"} == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No web process answers, so agents' calls are being refused.

      - alert: QuiesceHasNoWorker
        expr: max(quiesce_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker is alive, so nothing is undone or committed.

      - alert: QuiesceEscalationWaiting
        expr: max(quiesce_oldest_escalation_age_seconds) > 15 * 60
        labels: {severity: page}
        annotations:
          summary: An escalation has waited {{ $value | humanizeDuration }} for a person.

      - alert: QuiesceStepsStuck
        expr: max by (tool) (quiesce_oldest_due_step_age_seconds) > 5 * 60
        labels: {severity: page}
        annotations:
          summary: A step of {{ $labels.tool }} has been due for {{ $value | humanizeDuration }}.
          description: The tool is paused or capped, or no worker has its version. `quiesce doctor` says which.

      - alert: QuiesceToolLeftPaused
        expr: max by (tool) (quiesce_tool_paused) == 1
        for: 30m
        labels: {severity: ticket}
        annotations:
          summary: The tool {{ $labels.tool }} has been paused for half an hour.

      - alert: QuiesceLeftEffectsBehind
        expr: max(increase(quiesce_runs_total{status="partial"}[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: A run ended with part of its effects in the world. Read its report.

      - alert: QuiesceUndosFailing
        expr: >-
          max(rate(quiesce_undo_attempts_total{result="failed"}[10m]))
          / max(sum by (instance) (rate(quiesce_undo_attempts_total[10m]))) > 0.1
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: "{{ $value | humanizePercentage }} of attempts to undo are failing."

      - alert: QuiesceUndosSlow
        expr: histogram_quantile(0.95, max by (le) (rate(quiesce_undo_latency_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: One undo in twenty takes over {{ $value | humanizeDuration }}, and winners wait for them.

      - alert: QuiesceBudgetsRefusing
        expr: max by (budget) (increase(quiesce_budget_refusals_total[15m])) > 10
        labels: {severity: ticket}
        annotations:
          summary: Agents keep running into {{ $labels.budget }}. The overview names the tools.

      - alert: QuiesceWebhookBacklog
        expr: max by (endpoint) (min_over_time(quiesce_webhook_backlog[30m])) > 100
        labels: {severity: ticket}
        annotations:
          summary: Endpoint {{ $labels.endpoint }} has had over 100 deliveries waiting for half an hour.

      - alert: QuiesceWebhooksGivenUp
        expr: max by (endpoint) (quiesce_webhook_failed_deliveries) > 0
        labels: {severity: ticket}
        annotations:
          summary: Deliveries to endpoint {{ $labels.endpoint }} used up their retries. Send them again from its page.

      - alert: QuiesceCountersBehind
        expr: max(quiesce_counter_lag_seconds) > 10 * 60
        labels: {severity: ticket}
        annotations:
          summary: The counters are {{ $value | humanizeDuration }} behind, so alerts that use them come late.
