# Prometheus alert rules. This file is also the spec of a PrometheusRule.
groups:
  - name: fairlead
    rules:
      # A target is ours by its job, by its port, or because it has been a role of ours within the day.
      - alert: FairleadScrapeFailing
        expr: >-
          (up{job=~"fairlead|metallb"} or up{instance=~".+:7472"}
          or up and on (job, instance) max_over_time(fairlead_build_info[1d])) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is down, stuck, or not reachable on its metrics port."
      - alert: FairleadNoLeader
        expr: absent(fairlead_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so new Services get no address. Run fairlead doctor.
      - alert: FairleadAPIUnreachable
        expr: fairlead_api_reachable == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use the API server, so it follows no change. Its log says why."
      - alert: FairleadConfigurationNotLoaded
        expr: metallb_k8s_client_config_loaded_bool == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has not read the cluster. Its log names the missing CRD or permission."
      - alert: FairleadConfigurationInvalid
        expr: max(fairlead_config_errors) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Some configuration is not in force as written. Run fairlead doctor.
      - alert: FairleadServicesNotReady
        expr: sum by (reason) (fairlead_services{ready="false"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Services not announced because of {{ $labels.reason }}: {{ $value }}. Run fairlead explain on one."
      # By family, because a pool's IPv6 addresses would hide that its IPv4 ones have run out. A pool of one address is
      # meant to be full.
      - alert: FairleadPoolNearlyFull
        expr: >-
          metallb_allocator_ipv4_addresses_in_use_total / (metallb_allocator_ipv4_addresses_total > 1) >= 0.9
          or metallb_allocator_ipv6_addresses_in_use_total / (metallb_allocator_ipv6_addresses_total > 1) >= 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            Pool {{ $labels.pool }} is {{ $value | humanizePercentage }} full in one family. Add addresses to it.
      - alert: FairleadAddressConflict
        expr: fairlead_layer2_conflicts > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} hears another host answer for a Service address. fairlead doctor gives its MAC.
      - alert: FairleadStandingIn
        expr: fairlead_layer2_standing_in > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} keeps answering for another node's speaker, which is stuck or restarting in a loop.
      # It counts the minutes in which addresses moved, so that one failure is one, however many addresses it moves.
      - alert: FairleadAddressesFlapping
        expr: >-
          count_over_time(
          (sum(increase(fairlead_layer2_failovers_total{reason!="BetterCandidate"}[2m])) > 0)[30m:1m]) > 8
        labels: {severity: warning}
        annotations:
          summary: Addresses keep failing over. Check the nodes' links, and the speakers' logs for the cause.
      - alert: FairleadSpeakerDegraded
        expr: fairlead_speaker_warning == 1
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} reports {{ $labels.reason }}. fairlead doctor gives the fix."
      - alert: FairleadBGPSessionDown
        expr: metallb_bgp_session_up == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} has no BGP session with {{ $labels.peer }}. fairlead status says why."
      - alert: FairleadBFDSessionDown
        expr: metallb_bfd_session_up == 0 and metallb_bgp_session_up == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} runs BGP with {{ $labels.peer }} without BFD, so a failure would take the hold time
            to notice.
      - alert: FairleadWritesStuck
        expr: min_over_time(fairlead_queue_depth{queue!="events"}[5m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.instance }} cannot empty its {{ $labels.queue }} queue. Its log names the write that fails.
