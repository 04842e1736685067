# Alerts for the job "reaperd". After a change, run `promtool test rules alerts_test.yaml`, and repeat the change in
# ../kubernetes/monitoring/prometheusrule.yaml with the command at the top of that file.
groups:
  - name: reaperd
    rules:
      # A laptop that sleeps is not down: give its target the label may_sleep="true".
      - alert: ReaperdDown
        expr: up{job="reaperd", may_sleep!="true"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "reaperd on {{ $labels.instance }} does not answer"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperddown

      # With no target at all, every other alert is silent.
      - alert: ReaperdAbsent
        expr: absent(up{job="reaperd"})
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus has no target in the job reaperd"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdabsent

      # Each restart begins every grace anew, and may be too quick for ReaperdDown. An upgrade or two is no loop.
      - alert: ReaperdRestarting
        expr: changes(process_start_time_seconds{job="reaperd"}[30m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "reaperd on {{ $labels.instance }} keeps restarting"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdrestarting

      # The second condition needs no clock, so a host whose clock is behind stays quiet.
      # `for` covers the moment between waking from sleep and the next scan.
      - alert: ReaperdScansStale
        expr: |
          time() - reaperd_last_scan_timestamp_seconds > 3 * reaperd_scan_interval_seconds + 60
          and changes(reaperd_last_scan_timestamp_seconds[5m]) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "reaperd on {{ $labels.instance }} has stopped scanning"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdscansstale

      # More than one scan in five.
      - alert: ReaperdScansFailing
        expr: |
          rate(reaperd_scan_errors_total{kind="scan"}[10m])
          > ignoring (kind) rate(reaperd_scan_duration_seconds_count[10m]) / 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Scans on {{ $labels.instance }} keep failing"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdscansfailing

      # One pause of the host drops one round.
      - alert: ReaperdRoundsDropped
        expr: increase(reaperd_dropped_rounds_total[10m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "reaperd on {{ $labels.instance }} is too slow to send its signals"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdroundsdropped

      - alert: ReaperdSelfTestFailed
        expr: reaperd_self_test_successful == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "reaperd on {{ $labels.instance }} failed its self-test and ends nothing"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdselftestfailed

      # Allows for the scan that acts, SIGTERM's time, the scan that sees it gone, and a minute of rate limit.
      # The metric leaves out the rule's own grace and time asleep, so this needs no `for`.
      - alert: ReaperdOrphanOverdue
        expr: |
          reaperd_orphan_overdue_seconds
          > ignoring (rule) group_left () 2 * reaperd_scan_interval_seconds + reaperd_term_timeout_seconds + 60
        labels: {severity: warning}
        annotations:
          summary: "An orphan of {{ $labels.rule }} on {{ $labels.instance }} is {{ $value | humanizeDuration }} past its grace"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdorphanoverdue

      - alert: ReaperdKillFailed
        expr: increase(reaperd_reap_failures_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "An orphan of {{ $labels.rule }} on {{ $labels.instance }} could not be ended ({{ $labels.reason }})"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdkillfailed

      # More than a few crashes leave, and four times the host's hourly mean over the day before.
      - alert: ReaperdOrphanRateHigh
        expr: |
          sum without (rule) (increase(reaperd_orphans_found_total[1h])) > 30
          unless sum without (rule) (increase(reaperd_orphans_found_total[1h]))
          <= 4 * sum without (rule) (increase(reaperd_orphans_found_total[1d] offset 1h)) / 24
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is leaking unusually many orphans"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdorphanratehigh

      - alert: ReaperdUpdateStalled
        expr: reaperd_updates{verdict="stalled"} > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A Pulumi deploy on {{ $labels.instance }} seems to hang"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdupdatestalled

      # A short update finishes by itself first.
      - alert: ReaperdUpdateAbandoned
        expr: reaperd_abandoned_updates > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Nobody is waiting for a Pulumi deploy on {{ $labels.instance }}"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdupdateabandoned

      # Whoever saw their deploy die has usually repaired the stack by then.
      - alert: ReaperdStackNeedsRecovery
        expr: reaperd_stacks_needing_recovery > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "A deploy that died on {{ $labels.instance }} has left its stack in need of recovery"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdstackneedsrecovery

      - alert: ReaperdProcessesUnjudged
        expr: reaperd_unjudged_processes > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Processes of {{ $labels.rule }} on {{ $labels.instance }} cannot be judged"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdprocessesunjudged

      # Without root, other users' processes are hidden as a matter of course.
      - alert: ReaperdProcessesUnreadable
        expr: |
          reaperd_unreadable_processes > 0 and reaperd_running_as_root == 1
          or ignoring (kind) increase(reaperd_scan_errors_total{kind="read"}[5m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "reaperd on {{ $labels.instance }} cannot read some processes"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdprocessesunreadable

      - alert: ReaperdReloadFailed
        expr: reaperd_config_last_reload_successful == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "reaperd on {{ $labels.instance }} refused its new config"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdreloadfailed

      - alert: ReaperdHistoryWriteFailed
        expr: increase(reaperd_history_write_errors_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "reaperd on {{ $labels.instance }} cannot write its history"
          runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdhistorywritefailed
