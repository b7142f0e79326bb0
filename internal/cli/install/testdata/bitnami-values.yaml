# In the forms of Bitnami's MetalLB chart, old and new.
global: {imageRegistry: registry.example.com, storageClass: none}
networkPolicy: {enabled: true}
prometheusRule: {enabled: true}
controller:
  image: {registry: registry.example.com, pullSecrets: [mirror]}
  resourcesPreset: nano
  podSecurityContext: {enabled: true, fsGroup: 1001}
  containerSecurityContext: {enabled: true, runAsUser: 1001}
  metrics: {enabled: true}
speaker:
  nodeSelector: {zone: attic}
  containerPorts: {metrics: 7000}
  extraEnvVars: [{name: GOGC, value: "80"}]
  securityContext:
    allowPrivilegeEscalation: false
    capabilities: {drop: [ALL], add: [SYS_ADMIN]}
  containerSecurityContext:
    fsGroup: 0
    capabilities: {add: []}
  metrics:
    enabled: true
    serviceMonitor: {enabled: true, interval: 10s, labels: {release: prometheus}}
