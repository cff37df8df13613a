# Test a change with: promtool test rules alerts.test.yml

groups:
  - name: greylag-fleet
    rules:
      - alert: GreylagNodeDown
        expr: up{job=~"greylag.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer. Read its log, and check the token."

      - alert: GreylagNoMaster
        expr: greylag_has_master == 0
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no master, so new flows wait. Run `greylag doctor` there."

      - alert: GreylagSwitchWithoutMaster
        expr: >-
          count by (job) (count by (job, dpid) (greylag_switch_load))
          > sum by (job) (greylag_switches_mastered)
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "A switch of {{ $labels.job }} has no master. `greylag switches` names it."

      - alert: GreylagNodesUnreachable
        expr: max by (job) (greylag_nodes_unreachable) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "Some nodes of {{ $labels.job }} cannot reach others. Run `greylag doctor`."

      # `increase` extrapolates, so three failovers read as a little over 3.
      - alert: GreylagFrequentFailovers
        expr: sum by (job) (increase(greylag_failover_seconds_count[15m])) > 3.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }} keeps changing master. `greylag failovers` says why."

      - alert: GreylagPeerMessagesRejected
        expr: rate(greylag_peer_messages_rejected_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} rejects peer messages. A node may have the wrong key."

      - alert: GreylagReloadFailed
        expr: greylag_reload_failed == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs on its old file, and would not start again. `greylag status` says why."

      - alert: GreylagControllerDown
        expr: greylag_controller_up == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The controller that {{ $labels.instance }} relays to is not ready. Read its log."

  - name: greylag-switches
    rules:
      - alert: GreylagOverloaded
        expr: greylag_overloaded == 1 and greylag_is_master == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The domain of {{ $labels.instance }} is over its capacity. Add a node."

      - alert: GreylagSlowFlowSetup
        expr: >-
          histogram_quantile(0.99,
          sum by (job, instance, le) (rate(greylag_flow_setup_seconds_bucket[5m]))) > 0.01
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} takes over 10 ms for 1% of new flows. Its machine may be busy."

      - alert: GreylagPacketInsDropped
        expr: rate(greylag_packet_in_dropped_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} drops PACKET_INs. A switch cuts them short, or is not reading."

      - alert: GreylagConnectionsRefused
        expr: rate(greylag_connections_refused_total[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps refusing a switch. Its log says why."

      - alert: GreylagRuleRejected
        expr: max by (job) (greylag_rules_rejected) > 0
        labels: {severity: critical}
        annotations:
          summary: "A switch of {{ $labels.job }} does not enforce a rule. `greylag rule list` says why."

      # A controller that runs alone never has a second copy.
      - alert: GreylagRulesSingleCopy
        expr: greylag_rules_single_copy > 0 and greylag_members + greylag_nodes_unreachable > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has the only copy of a rule."

  # These expect one station to a fleet, with Greylag on both of its machines. A machine that
  # cannot be scraped has no series, so its `up` of 0 stands in for a week.
  - name: greylag-station
    rules:
      - alert: GreylagStationNotOneActive
        expr: >-
          sum by (job) (greylag_station_active
          or (up == 0 and last_over_time(greylag_station_active[1w]))) != 1
        for: 15s
        labels: {severity: critical}
        annotations:
          summary: "The station of {{ $labels.job }} has {{ $value }} active machines. Run `greylag station status`."

      - alert: GreylagStationNoStandby
        expr: >-
          sum by (job) (greylag_station_standby
          or (up == 0 and last_over_time(greylag_station_standby[1w]))) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The station of {{ $labels.job }} has no standby. Run `greylag station status`."

      - alert: GreylagJournalSingleCopy
        expr: greylag_journal_single_copy_entries > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has journal entries that its partner lacks."

      - alert: GreylagReportsDropped
        expr: increase(greylag_reports_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has been without the station for so long that it drops reports."
