# Each fault starts after 10 minutes. Its alert must be quiet before, and firing after.

rule_files:
  - alerts.yml

tests:
  - interval: 1m
    input_series:
      - series: up{job="greylag", instance="a"}
        values: 1x9 0x20
      - series: up{job="other", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagNodeDown, eval_time: 9m}
      - alertname: GreylagNodeDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a does not answer. Read its log, and check the token."

  - interval: 1m
    input_series:
      - series: greylag_controller_up{job="greylag", instance="a"}
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: GreylagControllerDown, eval_time: 9m}
      - alertname: GreylagControllerDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "The controller that a relays to is not ready. Read its log."

  - interval: 1m
    input_series:
      - series: greylag_has_master{job="greylag", instance="a"}
        values: 1x9 0x20
    alert_rule_test:
      - {alertname: GreylagNoMaster, eval_time: 9m}
      - alertname: GreylagNoMaster
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: greylag, instance: a}
            exp_annotations:
              summary: "a has no master, so new flows wait. Run `greylag doctor` there."

  - interval: 1m
    input_series:
      - series: greylag_switch_load{job="greylag", instance="a", dpid="1"}
        values: 0x30
      - series: greylag_switch_load{job="greylag", instance="a", dpid="2"}
        values: 0x30
      - series: greylag_switch_load{job="greylag", instance="b", dpid="1"}
        values: 0x30
      - series: greylag_switch_load{job="greylag", instance="b", dpid="2"}
        values: 0x30
      - series: greylag_switches_mastered{job="greylag", instance="a"}
        values: 2x9 1x20
      - series: greylag_switches_mastered{job="greylag", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagSwitchWithoutMaster, eval_time: 9m}
      - alertname: GreylagSwitchWithoutMaster
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: greylag}
            exp_annotations:
              summary: "A switch of greylag has no master. `greylag switches` names it."

  - interval: 1m
    input_series:
      - series: greylag_nodes_unreachable{job="greylag", instance="a"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: GreylagNodesUnreachable, eval_time: 9m}
      - alertname: GreylagNodesUnreachable
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag}
            exp_annotations:
              summary: "Some nodes of greylag cannot reach others. Run `greylag doctor`."

  - interval: 1m
    input_series:
      - series: greylag_failover_seconds_count{job="greylag", instance="a"}
        values: 0x4 1x6 2x20
      - series: greylag_failover_seconds_count{job="greylag", instance="b"}
        values: 0x4 1x6 2x20
    alert_rule_test:
      - {alertname: GreylagFrequentFailovers, eval_time: 9m}
      - alertname: GreylagFrequentFailovers
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag}
            exp_annotations:
              summary: "greylag keeps changing master. `greylag failovers` says why."

  - interval: 1m
    input_series:
      - series: greylag_peer_messages_rejected_total{job="greylag", instance="a"}
        values: 0x9 1+1x20
    alert_rule_test:
      - {alertname: GreylagPeerMessagesRejected, eval_time: 9m}
      - alertname: GreylagPeerMessagesRejected
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a rejects peer messages. A node may have the wrong key."

  - interval: 1m
    input_series:
      - series: greylag_reload_failed{job="greylag", instance="a"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: GreylagReloadFailed, eval_time: 9m}
      - alertname: GreylagReloadFailed
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a runs on its old file, and would not start again. `greylag status` says why."

  - interval: 1m
    input_series:
      - series: greylag_overloaded{job="greylag", instance="a"}
        values: 0x9 1x20
      - series: greylag_is_master{job="greylag", instance="a"}
        values: 1x30
      - series: greylag_overloaded{job="greylag", instance="b"}
        values: 0x9 1x20
      - series: greylag_is_master{job="greylag", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagOverloaded, eval_time: 9m}
      - alertname: GreylagOverloaded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "The domain of a is over its capacity. Add a node."

  - interval: 1m
    input_series:
      - series: greylag_flow_setup_seconds_bucket{job="greylag", instance="a", le="0.001"}
        values: 0+100x9 990+90x20
      - series: greylag_flow_setup_seconds_bucket{job="greylag", instance="a", le="0.1"}
        values: 0+100x30
      - series: greylag_flow_setup_seconds_bucket{job="greylag", instance="a", le="+Inf"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: GreylagSlowFlowSetup, eval_time: 9m}
      - alertname: GreylagSlowFlowSetup
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a takes over 10 ms for 1% of new flows. Its machine may be busy."

  - interval: 1m
    input_series:
      - series: greylag_packet_in_dropped_total{job="greylag", instance="a"}
        values: 0x9 1+1x20
    alert_rule_test:
      - {alertname: GreylagPacketInsDropped, eval_time: 9m}
      - alertname: GreylagPacketInsDropped
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a drops PACKET_INs. A switch cuts them short, or is not reading."

  - interval: 1m
    input_series:
      - series: greylag_connections_refused_total{job="greylag", instance="a"}
        values: 0x9 1+1x20
    alert_rule_test:
      - {alertname: GreylagConnectionsRefused, eval_time: 9m}
      - alertname: GreylagConnectionsRefused
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a keeps refusing a switch. Its log says why."

  - interval: 1m
    input_series:
      - series: greylag_rules_rejected{job="greylag", instance="a"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: GreylagRuleRejected, eval_time: 9m}
      - alertname: GreylagRuleRejected
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: greylag}
            exp_annotations:
              summary: "A switch of greylag does not enforce a rule. `greylag rule list` says why."

  - interval: 1m
    input_series:
      - series: greylag_rules_single_copy{job="greylag", instance="a"}
        values: 0x9 1x20
      - series: greylag_members{job="greylag", instance="a"}
        values: 1x30
      - series: greylag_nodes_unreachable{job="greylag", instance="a"}
        values: 1x30
      - series: greylag_rules_single_copy{job="greylag", instance="b"}
        values: 1x30
      - series: greylag_members{job="greylag", instance="b"}
        values: 1x30
      - series: greylag_nodes_unreachable{job="greylag", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagRulesSingleCopy, eval_time: 9m}
      - alertname: GreylagRulesSingleCopy
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a has the only copy of a rule."

  - interval: 1m
    input_series:
      - series: greylag_station_active{job="greylag", instance="a"}
        values: 1x9 0x20
      - series: greylag_station_active{job="greylag", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagStationNotOneActive, eval_time: 9m}
      - alertname: GreylagStationNotOneActive
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical, job: greylag}
            exp_annotations:
              summary: "The station of greylag has 0 active machines. Run `greylag station status`."

  - interval: 1m
    input_series:
      - series: greylag_station_standby{job="greylag", instance="a"}
        values: 1x9 0x20
      - series: greylag_station_standby{job="greylag", instance="b"}
        values: 0x30
    alert_rule_test:
      - {alertname: GreylagStationNoStandby, eval_time: 9m}
      - alertname: GreylagStationNoStandby
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag}
            exp_annotations:
              summary: "The station of greylag has no standby. Run `greylag station status`."

  # Both machines go down. So does a node of a fleet that has no station.
  - interval: 1m
    input_series:
      - series: up{job="greylag", instance="a"}
        values: 1x9 0x120
      - series: up{job="greylag", instance="b"}
        values: 1x9 0x120
      - series: up{job="greylag-air", instance="c"}
        values: 1x9 0x120
      - series: greylag_station_active{job="greylag", instance="a"}
        values: 1x9 stale
      - series: greylag_station_active{job="greylag", instance="b"}
        values: 0x9 stale
      - series: greylag_station_standby{job="greylag", instance="a"}
        values: 0x9 stale
      - series: greylag_station_standby{job="greylag", instance="b"}
        values: 1x9 stale
    alert_rule_test:
      - {alertname: GreylagStationNotOneActive, eval_time: 9m}
      - {alertname: GreylagStationNoStandby, eval_time: 9m}
      - alertname: GreylagStationNotOneActive
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: critical, job: greylag}
            exp_annotations:
              summary: "The station of greylag has 0 active machines. Run `greylag station status`."
      - alertname: GreylagStationNoStandby
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag}
            exp_annotations:
              summary: "The station of greylag has no standby. Run `greylag station status`."

  - interval: 1m
    input_series:
      - series: greylag_journal_single_copy_entries{job="greylag", instance="a"}
        values: 0x9 1x20
    alert_rule_test:
      - {alertname: GreylagJournalSingleCopy, eval_time: 9m}
      - alertname: GreylagJournalSingleCopy
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a has journal entries that its partner lacks."

  - interval: 1m
    input_series:
      - series: greylag_reports_dropped_total{job="greylag", instance="a"}
        values: 0x9 1+1x20
    alert_rule_test:
      - {alertname: GreylagReportsDropped, eval_time: 9m}
      - alertname: GreylagReportsDropped
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: warning, job: greylag, instance: a}
            exp_annotations:
              summary: "a has been without the station for so long that it drops reports."
