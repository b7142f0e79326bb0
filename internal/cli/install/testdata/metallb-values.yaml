# Values as an operator of MetalLB's chart keeps them.
fullnameOverride: metallb
loadBalancerClass: example.com/lan
imagePullSecrets: [{name: registry}]
rbac: {create: true}
crds: {enabled: true, validationFailurePolicy: Ignore}
frrk8s: {enabled: false}
tls: {minVersion: "", speakerMetricsTLSSecret: ""}
prometheus:
  metricsPort: 9120
  serviceAccount: prometheus-k8s
  namespace: monitoring
  podMonitor: {enabled: false, interval: null}
  serviceMonitor:
    enabled: true
    interval: 15s
    speaker: {additionalLabels: {release: prometheus}}
    controller: {additionalLabels: {team: network}}
    metricRelabelings: [{action: drop, sourceLabels: [__name__], regex: go_.*}]
  prometheusRule:
    enabled: true
    addressPoolUsage: {enabled: true}
    extraAlerts: [{alert: PoolGone, expr: absent(metallb_allocator_addresses_total)}]
controller:
  logLevel: all
  image: {repository: registry.example.com/metallb/controller, tag: null, pullPolicy: Always}
  strategy: {type: Recreate}
  securityContext: {fsGroup: 65534}
  serviceAccount: {name: lb-controller, annotations: {team: network}}
  labels: {tier: edge}
  livenessProbe: {enabled: false}
  readinessProbe: {port: 18000, initialDelaySeconds: 10}
speaker:
  tolerateMaster: true
  tolerations: [{key: edge, operator: Exists}]
  ignoreExcludeLB: true
  memberlist: {enabled: true, mlBindPort: 7946}
  frr: {enabled: false}
  resources: {limits: {memory: 100Mi}}
  podAnnotations: {example.com/owner: network}
