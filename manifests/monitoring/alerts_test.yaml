# For promtool test rules. Each alert is silent at first, and then fires for the one series that deserves it.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a scrape of ours fails
    interval: 1m
    input_series:
      - {series: 'up{job="fairlead",instance="a"}', values: 0x10}
      - {series: 'up{job="fairlead",instance="b"}', values: 1x10}
      - {series: 'up{job="other",instance="b"}', values: 0x10}
    alert_rule_test:
      - {alertname: FairleadScrapeFailing, eval_time: 4m}
      - alertname: FairleadScrapeFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", job: "fairlead", instance: "a"}
            exp_annotations: {summary: "a is down, stuck, or not reachable on its metrics port."}
  - name: a scrape of ours fails under another job's name
    interval: 1m
    input_series:
      - {series: 'up{job="pods",instance="a:9120"}', values: 1 0x20}
      - {series: 'fairlead_build_info{job="pods",instance="a:9120"}', values: 1 stale}
      - {series: 'up{job="pods",instance="b:7472"}', values: 0x20}
      - {series: 'up{job="pods",instance="c:8080"}', values: 0x20}
    alert_rule_test:
      - alertname: FairleadScrapeFailing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: "warning", job: "pods", instance: "a:9120"}
            exp_annotations: {summary: "a:9120 is down, stuck, or not reachable on its metrics port."}
          - exp_labels: {severity: "warning", job: "pods", instance: "b:7472"}
            exp_annotations: {summary: "b:7472 is down, stuck, or not reachable on its metrics port."}
  - name: only a standby is left
    interval: 1m
    input_series:
      - {series: 'fairlead_controller_leader{instance="a"}', values: 1x9 stale}
      - {series: 'fairlead_controller_leader{instance="b"}', values: 0x20}
    alert_rule_test:
      - {alertname: FairleadNoLeader, eval_time: 14m}
      - alertname: FairleadNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "critical"}
            exp_annotations: {summary: "No controller leads, so new Services get no address. Run fairlead doctor."}
  - name: an outage lasts
    interval: 1m
    input_series:
      - {series: 'fairlead_api_reachable{instance="a"}', values: 0x10}
      - {series: 'fairlead_api_reachable{instance="b"}', values: 0x2 1x7}
    alert_rule_test:
      - {alertname: FairleadAPIUnreachable, eval_time: 4m}
      - alertname: FairleadAPIUnreachable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a"}
            exp_annotations: {summary: "a cannot use the API server, so it follows no change. Its log says why."}
  - name: a role never starts up
    interval: 1m
    input_series:
      - {series: 'metallb_k8s_client_config_loaded_bool{instance="a"}', values: 0x10}
      - {series: 'metallb_k8s_client_config_loaded_bool{instance="b"}', values: 0 1x9}
    alert_rule_test:
      - {alertname: FairleadConfigurationNotLoaded, eval_time: 4m}
      - alertname: FairleadConfigurationNotLoaded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "a"}
            exp_annotations: {summary: "a has not read the cluster. Its log names the missing CRD or permission."}
  - name: one alert, however many roles see the error
    interval: 1m
    input_series:
      - {series: 'fairlead_config_errors{instance="a"}', values: 0x4 1x10}
      - {series: 'fairlead_config_errors{instance="b"}', values: 0x4 1x10}
    alert_rule_test:
      - {alertname: FairleadConfigurationInvalid, eval_time: 9m}
      - alertname: FairleadConfigurationInvalid
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations: {summary: "Some configuration is not in force as written. Run fairlead doctor."}
  - name: Services stay pending
    interval: 1m
    input_series:
      - {series: 'fairlead_services{ready="false",reason="NoEndpoints"}', values: 2x20}
      - {series: 'fairlead_services{ready="true",reason="Announced"}', values: 5x20}
    alert_rule_test:
      - {alertname: FairleadServicesNotReady, eval_time: 9m}
      - alertname: FairleadServicesNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: "warning", reason: "NoEndpoints"}
            exp_annotations: {summary: "Services not announced because of NoEndpoints: 2. Run fairlead explain on one."}
  - name: IPv4 runs out beside plenty of IPv6, and a pool of one is full
    interval: 1m
    input_series:
      - {series: 'metallb_allocator_ipv4_addresses_total{pool="lan"}', values: 10x30}
      - {series: 'metallb_allocator_ipv4_addresses_in_use_total{pool="lan"}', values: 8x9 9x20}
      - {series: 'metallb_allocator_ipv6_addresses_total{pool="lan"}', values: 65536x30}
      - {series: 'metallb_allocator_ipv6_addresses_in_use_total{pool="lan"}', values: 9x30}
      - {series: 'metallb_allocator_ipv4_addresses_total{pool="dns"}', values: 1x30}
      - {series: 'metallb_allocator_ipv4_addresses_in_use_total{pool="dns"}', values: 1x30}
    alert_rule_test:
      - {alertname: FairleadPoolNearlyFull, eval_time: 24m}
      - alertname: FairleadPoolNearlyFull
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: "warning", pool: "lan"}
            exp_annotations: {summary: "Pool lan is 90% full in one family. Add addresses to it."}
  - name: a conflict outlasts renumbering
    interval: 1m
    input_series:
      - {series: 'fairlead_layer2_conflicts{instance="a"}', values: 1x10}
      - {series: 'fairlead_layer2_conflicts{instance="b"}', values: 1 0x9}
    alert_rule_test:
      - {alertname: FairleadAddressConflict, eval_time: 4m}
      - alertname: FairleadAddressConflict
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a"}
            exp_annotations:
              summary: >-
                a hears another host answer for a Service address. fairlead doctor gives its MAC.
  - name: standing in outlasts an upgrade
    interval: 1m
    input_series:
      - {series: 'fairlead_layer2_standing_in{instance="a"}', values: 3x10}
      - {series: 'fairlead_layer2_standing_in{instance="b"}', values: 3 3 0x8}
    alert_rule_test:
      - {alertname: FairleadStandingIn, eval_time: 4m}
      - alertname: FairleadStandingIn
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a"}
            exp_annotations:
              summary: >-
                a keeps answering for another node's speaker, which is stuck or restarting in a loop.
  - name: many small failovers, but not one large one or pods that move
    interval: 1m
    input_series:
      - {series: 'fairlead_layer2_failovers_total{reason="OwnerUnreachable"}', values: 0x4 5000x34 5001+1x20}
      - {series: 'fairlead_layer2_failovers_total{reason="BetterCandidate"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: FairleadAddressesFlapping, eval_time: 30m}
      - alertname: FairleadAddressesFlapping
        eval_time: 55m
        exp_alerts:
          - exp_labels: {severity: "warning"}
            exp_annotations:
              summary: >-
                Addresses keep failing over. Check the nodes' links, and the speakers' logs for the cause.
  - name: a warning stays
    interval: 1m
    input_series:
      - {series: 'fairlead_speaker_warning{instance="a",reason="WirelessLink"}', values: 1x20}
    alert_rule_test:
      - {alertname: FairleadSpeakerDegraded, eval_time: 14m}
      - alertname: FairleadSpeakerDegraded
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: "info", instance: "a", reason: "WirelessLink"}
            exp_annotations: {summary: "a reports WirelessLink. fairlead doctor gives the fix."}
  - name: a session stays down
    interval: 1m
    input_series:
      - {series: 'metallb_bgp_session_up{instance="a",peer="192.0.2.1:179"}', values: 0x10}
      - {series: 'metallb_bgp_session_up{instance="b",peer="192.0.2.1:179"}', values: 0 1x9}
    alert_rule_test:
      - {alertname: FairleadBGPSessionDown, eval_time: 1m}
      - alertname: FairleadBGPSessionDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: "critical", instance: "a", peer: "192.0.2.1:179"}
            exp_annotations: {summary: "a has no BGP session with 192.0.2.1:179. fairlead status says why."}
  - name: BFD is down while BGP is up
    interval: 1m
    input_series:
      - {series: 'metallb_bfd_session_up{instance="a",peer="192.0.2.1:179"}', values: 0x10}
      - {series: 'metallb_bgp_session_up{instance="a",peer="192.0.2.1:179"}', values: 1x10}
      - {series: 'metallb_bfd_session_up{instance="b",peer="192.0.2.1:179"}', values: 0x10}
      - {series: 'metallb_bgp_session_up{instance="b",peer="192.0.2.1:179"}', values: 0x10}
    alert_rule_test:
      - {alertname: FairleadBFDSessionDown, eval_time: 4m}
      - alertname: FairleadBFDSessionDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a", peer: "192.0.2.1:179"}
            exp_annotations:
              summary: >-
                a runs BGP with 192.0.2.1:179 without BFD, so a failure would take the hold time to notice.
  - name: a queue never empties
    interval: 1m
    input_series:
      - {series: 'fairlead_queue_depth{instance="a",queue="services"}', values: 0 4x20}
      - {series: 'fairlead_queue_depth{instance="b",queue="services"}', values: 0 900 20 0x18}
      - {series: 'fairlead_queue_depth{instance="a",queue="events"}', values: 50x20}
    alert_rule_test:
      - {alertname: FairleadWritesStuck, eval_time: 9m}
      - alertname: FairleadWritesStuck
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: "warning", instance: "a", queue: "services"}
            exp_annotations: {summary: "a cannot empty its services queue. Its log names the write that fails."}
