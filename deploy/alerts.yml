# Example rules. The gauges are of the whole journal, so `max` leaves one series for all replicas.
groups:
  - name: milliner
    rules:
      - alert: MillinerDrift
        expr: max by (model, version, kind, name) (milliner_drift{kind!="answer"}) > 0
        for: 15m
        annotations:
          summary: "{{ $labels.name }} of {{ $labels.model }} is unlike training. Run milliner monitor."

      # Drop this for a model that learned from as many examples of each class.
      - alert: MillinerAnswersMoved
        expr: max by (model, version, name) (milliner_drift{kind="answer"}) > 0
        for: 1h
        annotations:
          summary: "The answers of {{ $labels.model }} have moved. Run milliner monitor."

      - alert: MillinerScoreFell
        expr: >-
          max by (model, version) (milliner_feedback_error)
          > 1.5 * max by (model, version) (milliner_training_error) + 0.02
          and max by (model, version) (milliner_feedback_rows) >= 200
        for: 1h
        annotations:
          summary: "On feedback, {{ $labels.model }} errs half as much again as in training."

      - alert: MillinerShadowDisagrees
        expr: min by (model, version) (milliner_shadow_agreement) < 0.8
        for: 1h
        annotations:
          summary: "Version {{ $labels.version }} of {{ $labels.model }} often differs from live."

      - alert: MillinerJournalLosing
        expr: sum by (model, what) (increase(milliner_journal_dropped_total{what!="shadow_rows"}[10m])) > 0
        for: 10m
        annotations:
          summary: "The journal is losing {{ $labels.what }} of {{ $labels.model }}. See the log."
