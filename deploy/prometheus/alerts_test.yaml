# promtool test rules alerts_test.yaml
# Each instance is one case. Those that exp_alerts does not list must stay quiet.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a daemon that stays down fires; a restart, a sleeping laptop and another job do not
    interval: 1m
    input_series:
      - series: up{instance="down", job="reaperd"}
        values: 1 0x9 1x5
      - series: up{instance="restarted", job="reaperd"}
        values: 1x3 0 0 1x10
      - series: up{instance="laptop", job="reaperd", may_sleep="true"}
        values: 1 0x15
      - series: up{instance="other", job="node"}
        values: 0x15
    alert_rule_test:
      - {alertname: ReaperdDown, eval_time: 5m, exp_alerts: []}
      - alertname: ReaperdDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: down, job: reaperd, severity: critical}
            exp_annotations:
              summary: reaperd on down does not answer
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperddown
      - {alertname: ReaperdDown, eval_time: 12m, exp_alerts: []}

  - name: scans that stop or never start fire; a long interval and a slow clock do not
    interval: 1m
    input_series:
      - series: reaperd_last_scan_timestamp_seconds{instance="stuck"}
        values: 3600x80
      - series: reaperd_scan_interval_seconds{instance="stuck"}
        values: 5x80
      - series: reaperd_last_scan_timestamp_seconds{instance="never"}
        values: _x60 0x20
      - series: reaperd_scan_interval_seconds{instance="never"}
        values: _x60 5x20
      # Scans every half hour.
      - series: reaperd_last_scan_timestamp_seconds{instance="slow"}
        values: 0x29 1800x29 3600x20
      - series: reaperd_scan_interval_seconds{instance="slow"}
        values: 1800x80
      # Its clock is an hour behind.
      - series: reaperd_last_scan_timestamp_seconds{instance="behind"}
        values: _x60 0+60x20
      - series: reaperd_scan_interval_seconds{instance="behind"}
        values: _x60 5x20
    alert_rule_test:
      - {alertname: ReaperdScansStale, eval_time: 64m, exp_alerts: []}
      - alertname: ReaperdScansStale
        eval_time: 75m
        exp_alerts:
          - exp_labels: {instance: never, severity: critical}
            exp_annotations:
              summary: reaperd on never has stopped scanning
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdscansstale
          - exp_labels: {instance: stuck, severity: critical}
            exp_annotations:
              summary: reaperd on stuck has stopped scanning
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdscansstale

  - name: a laptop that wakes from an hour of sleep, and is scraped before it scans, does not fire
    interval: 1m
    input_series:
      - series: reaperd_last_scan_timestamp_seconds{instance="laptop"}
        values: 0+60x5 stale _x59 300 4020+60x10
      - series: reaperd_scan_interval_seconds{instance="laptop"}
        values: 5x5 stale _x59 5x11
    alert_rule_test:
      - {alertname: ReaperdScansStale, eval_time: 12m, exp_alerts: []}
      - {alertname: ReaperdScansStale, eval_time: 66m, exp_alerts: []}
      - {alertname: ReaperdScansStale, eval_time: 67m, exp_alerts: []}
      - {alertname: ReaperdScansStale, eval_time: 72m, exp_alerts: []}

  - name: scans that keep failing fire; a rare failure and denied reads do not
    interval: 1m
    input_series:
      - series: reaperd_scan_errors_total{instance="half", kind="scan"}
        values: 0+6x30
      - series: reaperd_scan_duration_seconds_count{instance="half"}
        values: 0+6x30
      - series: reaperd_scan_errors_total{instance="rare", kind="scan"}
        values: 0+1x30
      - series: reaperd_scan_errors_total{instance="rare", kind="denied"}
        values: 0+500x30
      - series: reaperd_scan_duration_seconds_count{instance="rare"}
        values: 0+11x30
    alert_rule_test:
      - {alertname: ReaperdScansFailing, eval_time: 9m, exp_alerts: []}
      - alertname: ReaperdScansFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {instance: half, severity: warning}
            exp_annotations:
              summary: Scans on half keep failing
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdscansfailing

  - name: a failed self-test fires; one that passes just after the start does not
    interval: 1m
    input_series:
      - series: reaperd_self_test_successful{instance="failed"}
        values: 0x10
      - series: reaperd_self_test_successful{instance="starting"}
        values: 0 1x9
    alert_rule_test:
      - {alertname: ReaperdSelfTestFailed, eval_time: 0m, exp_alerts: []}
      - alertname: ReaperdSelfTestFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {instance: failed, severity: critical}
            exp_annotations:
              summary: reaperd on failed failed its self-test and ends nothing
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdselftestfailed

  - name: an orphan past its grace fires until it is gone; one within a long term_timeout does not
    interval: 1m
    input_series:
      - series: reaperd_orphan_overdue_seconds{instance="leaky", rule="pulumi-node-program"}
        values: 0+60x5 0x5
      - series: reaperd_orphan_overdue_seconds{instance="leaky", rule="pulumi-provider"}
        values: 0x10
      - series: reaperd_scan_interval_seconds{instance="leaky"}
        values: 5x10
      - series: reaperd_term_timeout_seconds{instance="leaky"}
        values: 5x10
      - series: reaperd_orphan_overdue_seconds{instance="patient", rule="pulumi-node-program"}
        values: 0+60x5 0x5
      - series: reaperd_scan_interval_seconds{instance="patient"}
        values: 5x10
      - series: reaperd_term_timeout_seconds{instance="patient"}
        values: 300x10
    alert_rule_test:
      - {alertname: ReaperdOrphanOverdue, eval_time: 1m, exp_alerts: []}
      - alertname: ReaperdOrphanOverdue
        eval_time: 5m
        exp_alerts:
          - exp_labels: {instance: leaky, rule: pulumi-node-program, severity: warning}
            exp_annotations:
              summary: An orphan of pulumi-node-program on leaky is 5m 0s past its grace
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdorphanoverdue
      - {alertname: ReaperdOrphanOverdue, eval_time: 6m, exp_alerts: []}

  - name: a failed kill fires for a while; an old failure and a restart do not
    interval: 1m
    input_series:
      - series: reaperd_reap_failures_total{instance="denied", rule="pulumi-node-program", reason="permission"}
        values: 0x4 1x25
      - series: reaperd_reap_failures_total{instance="restarted", rule="pulumi-node-program", reason="survived"}
        values: 3x4 0x25
    alert_rule_test:
      - {alertname: ReaperdKillFailed, eval_time: 4m, exp_alerts: []}
      - alertname: ReaperdKillFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: denied, rule: pulumi-node-program, reason: permission, severity: warning}
            exp_annotations:
              summary: An orphan of pulumi-node-program on denied could not be ended (permission)
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdkillfailed
      - {alertname: ReaperdKillFailed, eval_time: 25m, exp_alerts: []}

  - name: a burst fires, also on a new host; a host's usual rate and one crash do not
    interval: 5m
    input_series:
      - series: reaperd_orphans_found_total{instance="burst", rule="pulumi-node-program"}
        values: 0x300 3+3x11
      - series: reaperd_orphans_found_total{instance="burst", rule="pulumi-language-host"}
        values: 0x300 2+2x11
      - series: reaperd_orphans_found_total{instance="new", rule="pulumi-node-program"}
        values: _x302 0+10x10
      - series: reaperd_orphans_found_total{instance="always-busy", rule="pulumi-node-program"}
        values: 0+5x312
      - series: reaperd_orphans_found_total{instance="one-crash", rule="pulumi-node-program"}
        values: 0x305 12x6
    alert_rule_test:
      - {alertname: ReaperdOrphanRateHigh, eval_time: 25h, exp_alerts: []}
      - alertname: ReaperdOrphanRateHigh
        eval_time: 26h
        exp_alerts:
          - exp_labels: {instance: burst, severity: warning}
            exp_annotations:
              summary: burst is leaking unusually many orphans
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdorphanratehigh
          - exp_labels: {instance: new, severity: warning}
            exp_annotations:
              summary: new is leaking unusually many orphans
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdorphanratehigh

  - name: a stall fires until the update moves; a live update does not
    interval: 1m
    input_series:
      - series: reaperd_updates{instance="hung", verdict="stalled"}
        values: 0 1x5 0x5
      - series: reaperd_updates{instance="busy", verdict="live"}
        values: 3x12
    alert_rule_test:
      - {alertname: ReaperdUpdateStalled, eval_time: 2m, exp_alerts: []}
      - alertname: ReaperdUpdateStalled
        eval_time: 4m
        exp_alerts:
          - exp_labels: {instance: hung, verdict: stalled, severity: warning}
            exp_annotations:
              summary: A Pulumi deploy on hung seems to hang
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdupdatestalled
      - {alertname: ReaperdUpdateStalled, eval_time: 8m, exp_alerts: []}

  - name: a lasting doubt fires; a passing one does not
    interval: 1m
    input_series:
      - series: reaperd_unjudged_processes{instance="blind", rule="pulumi-node-program"}
        values: 2x20
      - series: reaperd_unjudged_processes{instance="passing", rule="pulumi-node-program"}
        values: 0x9 1x7 0x2
    alert_rule_test:
      - {alertname: ReaperdProcessesUnjudged, eval_time: 14m, exp_alerts: []}
      - alertname: ReaperdProcessesUnjudged
        eval_time: 16m
        exp_alerts:
          - exp_labels: {instance: blind, rule: pulumi-node-program, severity: warning}
            exp_annotations:
              summary: Processes of pulumi-node-program on blind cannot be judged
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdprocessesunjudged

  - name: unreadable processes fire as root, and failing reads always; a lack of root and one error do not
    interval: 1m
    input_series:
      - series: reaperd_unreadable_processes{instance="confined"}
        values: 40x20
      - series: reaperd_running_as_root{instance="confined"}
        values: 1x20
      - series: reaperd_scan_errors_total{instance="failing", kind="read"}
        values: 0+12x20
      - series: reaperd_unreadable_processes{instance="laptop"}
        values: 200x20
      - series: reaperd_running_as_root{instance="laptop"}
        values: 0x20
      - series: reaperd_scan_errors_total{instance="laptop", kind="denied"}
        values: 0+200x20
      - series: reaperd_scan_errors_total{instance="once", kind="read"}
        values: 0 1x19
    alert_rule_test:
      - {alertname: ReaperdProcessesUnreadable, eval_time: 14m, exp_alerts: []}
      - alertname: ReaperdProcessesUnreadable
        eval_time: 18m
        exp_alerts:
          - exp_labels: {instance: confined, severity: warning}
            exp_annotations:
              summary: reaperd on confined cannot read some processes
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdprocessesunreadable
          - exp_labels: {instance: failing, kind: read, severity: warning}
            exp_annotations:
              summary: reaperd on failing cannot read some processes
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdprocessesunreadable

  - name: a refused file fires; one that is mended at once does not
    interval: 1m
    input_series:
      - series: reaperd_config_last_reload_successful{instance="refused"}
        values: 1 0x10
      - series: reaperd_config_last_reload_successful{instance="mended"}
        values: 1x5 0 0 1x3
    alert_rule_test:
      - {alertname: ReaperdReloadFailed, eval_time: 4m, exp_alerts: []}
      - alertname: ReaperdReloadFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: refused, severity: warning}
            exp_annotations:
              summary: reaperd on refused refused its new config
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdreloadfailed

  - name: a lost history line fires for a while
    interval: 1m
    input_series:
      - series: reaperd_history_write_errors_total{instance="full"}
        values: 0x4 2x25
      - series: reaperd_history_write_errors_total{instance="fine"}
        values: 0x30
    alert_rule_test:
      - {alertname: ReaperdHistoryWriteFailed, eval_time: 4m, exp_alerts: []}
      - alertname: ReaperdHistoryWriteFailed
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: full, severity: warning}
            exp_annotations:
              summary: reaperd on full cannot write its history
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdhistorywritefailed
      - {alertname: ReaperdHistoryWriteFailed, eval_time: 25m, exp_alerts: []}

  - name: a provider inside its ten-minute grace and the processes of a report-only rule raise no alert at all
    interval: 1m
    input_series:
      - series: up{instance="ci", job="reaperd"}
        values: 1x60
      - series: reaperd_last_scan_timestamp_seconds{instance="ci"}
        values: 0+60x60
      - series: reaperd_scan_interval_seconds{instance="ci"}
        values: 5x60
      - series: reaperd_term_timeout_seconds{instance="ci"}
        values: 5x60
      - series: reaperd_processes{instance="ci", rule="pulumi-provider", verdict="orphaned"}
        values: 0 1x9 0x50
      - series: reaperd_oldest_orphan_age_seconds{instance="ci", rule="pulumi-provider"}
        values: 0 3600+60x9 0x50
      - series: reaperd_orphans_found_total{instance="ci", rule="pulumi-provider"}
        values: 0 1x59
      - series: reaperd_orphan_overdue_seconds{instance="ci", rule="pulumi-provider"}
        values: 0x9 4 0x50
      - series: reaperd_processes{instance="ci", rule="terraform-provider", verdict="orphaned"}
        values: 0+5x60
      - series: reaperd_processes{instance="ci", rule="terraform-provider", verdict="unknown"}
        values: 1x60
      - series: reaperd_oldest_orphan_age_seconds{instance="ci", rule="terraform-provider"}
        values: 0+60x60
      - series: reaperd_orphan_overdue_seconds{instance="ci", rule="terraform-provider"}
        values: 0x60
      - series: reaperd_unjudged_processes{instance="ci", rule="terraform-provider"}
        values: 0x60
    promql_expr_test:
      - {expr: "count_over_time(ALERTS[1h])", eval_time: 1h, exp_samples: []}

  - name: a job without targets fires, whatever other jobs have; a target that is down is not absent
    interval: 1m
    input_series:
      - series: up{instance="a", job="reaperd"}
        values: 1 1 stale _x15 0x5
      - series: up{instance="b", job="node"}
        values: 1x25
    alert_rule_test:
      - {alertname: ReaperdAbsent, eval_time: 10m, exp_alerts: []}
      - alertname: ReaperdAbsent
        eval_time: 14m
        exp_alerts:
          - exp_labels: {job: reaperd, severity: critical}
            exp_annotations:
              summary: Prometheus has no target in the job reaperd
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdabsent
      - {alertname: ReaperdAbsent, eval_time: 20m, exp_alerts: []}

  - name: a restart loop fires; two upgrades and another job do not
    interval: 1m
    input_series:
      - series: process_start_time_seconds{instance="loop", job="reaperd"}
        values: 0+60x6 360x40
      - series: process_start_time_seconds{instance="upgraded", job="reaperd"}
        values: 0 0 120 120 240x40
      - series: process_start_time_seconds{instance="other", job="node"}
        values: 0+60x45
    alert_rule_test:
      - {alertname: ReaperdRestarting, eval_time: 3m, exp_alerts: []}
      - alertname: ReaperdRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {instance: loop, job: reaperd, severity: warning}
            exp_annotations:
              summary: reaperd on loop keeps restarting
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdrestarting
      - {alertname: ReaperdRestarting, eval_time: 40m, exp_alerts: []}

  - name: rounds that keep being dropped fire; a single pause does not
    interval: 1m
    input_series:
      - series: reaperd_dropped_rounds_total{instance="starved"}
        values: 0+5x10 50x20
      - series: reaperd_dropped_rounds_total{instance="paused"}
        values: 0 0 1x30
    alert_rule_test:
      - {alertname: ReaperdRoundsDropped, eval_time: 3m, exp_alerts: []}
      - alertname: ReaperdRoundsDropped
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: starved, severity: warning}
            exp_annotations:
              summary: reaperd on starved is too slow to send its signals
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdroundsdropped
      - {alertname: ReaperdRoundsDropped, eval_time: 25m, exp_alerts: []}

  - name: an abandoned update fires until it ends; one that soon finishes does not
    interval: 1m
    input_series:
      - series: reaperd_abandoned_updates{instance="left"}
        values: 0 1x8 0x5
      - series: reaperd_abandoned_updates{instance="short"}
        values: 0x4 1 1 1 0x8
    alert_rule_test:
      - {alertname: ReaperdUpdateAbandoned, eval_time: 5m, exp_alerts: []}
      - alertname: ReaperdUpdateAbandoned
        eval_time: 7m
        exp_alerts:
          - exp_labels: {instance: left, severity: warning}
            exp_annotations:
              summary: Nobody is waiting for a Pulumi deploy on left
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdupdateabandoned
      - {alertname: ReaperdUpdateAbandoned, eval_time: 12m, exp_alerts: []}

  - name: a stack fires until it is repaired; one that is repaired soon, and a healthy host, do not
    interval: 1m
    input_series:
      - series: reaperd_stacks_needing_recovery{instance="left"}
        values: 0 1x9 2x9 0x5
      - series: reaperd_stacks_needing_recovery{instance="repaired"}
        values: 0x9 1x10 0x5
      - series: reaperd_stacks_needing_recovery{instance="healthy"}
        values: 0x26
    alert_rule_test:
      - {alertname: ReaperdStackNeedsRecovery, eval_time: 15m, exp_alerts: []}
      - alertname: ReaperdStackNeedsRecovery
        eval_time: 17m
        exp_alerts:
          - exp_labels: {instance: left, severity: warning}
            exp_annotations:
              summary: A deploy that died on left has left its stack in need of recovery
              runbook_url: https://github.com/reaperd/reaperd/blob/main/docs/runbook.md#reaperdstackneedsrecovery
      - {alertname: ReaperdStackNeedsRecovery, eval_time: 23m, exp_alerts: []}
