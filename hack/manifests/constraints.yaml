# The schemas of the chart's values that need more than the type of their default, by their path or its last key.
pool:
  type: [string, array]
  pattern: &range "^ *([0-9A-Fa-f:.]*[:.][0-9A-Fa-f:.]+(/[0-9]+)?( *[-–—] *[0-9A-Fa-f:.]+(/[0-9]+)?)?\
    |auto|dhcp(:max=[0-9]+)?|subnet\\+[0-9]+(-[0-9]+)?|subnet6\\+[0-9A-Fa-f]+(-[0-9A-Fa-f]+)?) *$"
  items: {type: string, pattern: *range}
config:
  type: [string, array]
  items: {type: object, required: [apiVersion, kind, metadata]}
loadBalancerClass: {type: string, pattern: '^[\w./-]*$'}
# "all" and "none" are MetalLB's.
logLevel: {enum: [debug, info, warn, error, all, none]}
controller.logLevel: &roleLevel {enum: [debug, info, warn, error, all, none, ""]}
speaker.logLevel: *roleLevel
controlPlane.address: {type: string, pattern: '^(([0-9]{1,3}\.){3}[0-9]{1,3}|[0-9A-Fa-f]*:[0-9A-Fa-f:]+)?$'}

repository: {type: string, pattern: '^[^\s@]+$'}
tag: {type: string, pattern: '^(\w[\w.-]{0,127})?$'}
digest: {type: string, pattern: '^([a-z0-9]+:[a-f0-9]{32,})?$'}
pullPolicy: {enum: [IfNotPresent, Always, Never]}
imagePullSecrets:
  type: array
  items: {type: object, additionalProperties: false, properties: {name: {type: string}}, required: [name]}

labels: &strings {type: object, additionalProperties: {type: string}}
annotations: *strings
commonLabels: *strings
commonAnnotations: *strings
podLabels: *strings
podAnnotations: *strings
nodeSelector: *strings

tolerations: &objects {type: array, items: {type: object}}
topologySpreadConstraints: *objects
extraContainers: *objects
extraAlerts: *objects
relabelings: *objects
metricRelabelings: *objects
extraEnv: {type: array, items: {type: object, required: [name], properties: {value: {type: string}}}}
extraArgs: {type: array, items: {type: string}}

livenessProbe: &probe
  type: object
  additionalProperties: false
  properties:
    enabled: {type: boolean}
    initialDelaySeconds: {type: integer}
    periodSeconds: {type: integer}
    timeoutSeconds: {type: integer}
    successThreshold: {type: integer}
    failureThreshold: {type: integer}
    terminationGracePeriodSeconds: {type: integer}
readinessProbe: *probe

maxUnavailable: &count {type: [integer, string], minimum: 0, pattern: '^([0-9]+%)?$'}
minAvailable: *count
port: {type: integer, maximum: 65535}
healthPort: {type: integer, minimum: 1, maximum: 65535}
interval: {type: string, pattern: '^([0-9]+(ms|s|m|h))*$'}
job: {type: string, pattern: '^[\w./-]*$'}
minVersion: {enum: [VersionTLS12, VersionTLS13, ""]}

certSecret: &name {type: string, pattern: '^[a-z0-9.-]*$'}
tokenSecret: *name
name: *name
namespace: *name
