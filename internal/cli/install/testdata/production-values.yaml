# Values of Fairlead's own, with nearly everything turned on.
pool: 10.0.0.1-9
config:
  - apiVersion: metallb.io/v1beta2
    kind: BGPPeer
    metadata: {name: router}
    spec: {myASN: 4200000000, peerASN: 64500, peerAddress: 10.0.0.254, password: "no: #{{ 1 }}"}
  - {apiVersion: metallb.io/v1beta1, kind: BGPAdvertisement, metadata: {name: all}}
commonLabels: {team: network, app: other, app.kubernetes.io/name: other}
commonAnnotations: {example.com/ticket: "123"}
controller:
  replicas: 2
  podDisruptionBudget: {enabled: true, minAvailable: 50%}
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: ScheduleAnyway}]
  securityContext: {runAsUser: null, runAsGroup: null}
  annotations: {example.com/reload: "true"}
  extraEnv: [{name: GOGC, value: "100"}]
speaker:
  healthPort: 18000
  updateStrategy: {type: OnDelete}
  podLabels: {tier: "no"}
  extraEnv: [{name: GOGC, value: "100"}]
  extraContainers: [{name: sidecar, image: localhost/sidecar}]
  containerSecurityContext: {seLinuxOptions: {type: spc_t}}
  certSecret: speakers
metrics:
  secure: true
  certSecret: certificate
  tls: {minVersion: VersionTLS12}
  podMonitor:
    enabled: true
    tokenSecret: scraper
    labels: {release: prometheus}
    relabelings: [{sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
  prometheusRule: {enabled: true}
  dashboard: {enabled: true, namespace: default}
