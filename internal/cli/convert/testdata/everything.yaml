# Every key of the old format.
address-pools:
- name: Office LAN
  protocol: layer2
  addresses: [10.77.0.200-10.77.0.209, "fd77::100/124"]
- name: public
  protocol: bgp
  addresses: [198.51.100.0/24]
  auto-assign: false
  avoid-buggy-ips: true
  bgp-advertisements:
  - localpref: 100
    communities: [stay, 64601:7]
  - aggregation-length: 24
    aggregation-length-v6: 64
peers:
- my-asn: 4200000001
  peer-asn: 64600
  peer-address: 10.77.0.1
  source-address: 10.77.0.11
  peer-port: 1179
  hold-time: 120
  keepalive-time: 40s
  router-id: 10.77.0.11
  password: 0123
  bfd-profile: Quick
  ebgp-multihop: true
  node-selectors:
  - match-labels: {rack: 1, edge: yes}
    match-expressions:
    - {key: zone, operator: NotIn, values: [a, 2]}
- {my-asn: 64601, peer-asn: 64600, peer-address: 10.77.0.1}
- {my-asn: 64601, peer-asn: 64600, peer-address: "fd77::1"}
bgp-communities:
  stay: 65535:65281
bfd-profiles:
- name: Quick
  receive-interval: 100
  transmit-interval: 200
  detect-multiplier: 4
  echo-interval: 60
  echo-mode: false
  passive-mode: true
  minimum-ttl: 250
---
apiVersion: metallb.io/v1beta1
kind: AddressPool
metadata:
  name: middle
  labels: {team: shop}
  annotations: {note: kept, kubectl.kubernetes.io/last-applied-configuration: "{}"}
  resourceVersion: "7"
spec:
  protocol: bgp
  addresses: [203.0.113.0/28]
  autoAssign: false
  avoidBuggyIPs: true
  bgpAdvertisements:
  - {aggregationLength: 28, aggregationLengthV6: 128, localPref: 5, communities: [64601:8]}
status: {}
