# Addresses to hand out and announce on layer 2: one range or CIDR, or a list of them.
pool: []

# Any other configuration, as the YAML documents of the metallb.io kinds: --set-file config=FILE
config: ""

image:
  repository: localhost/fairlead
  # The default is the chart's appVersion.
  tag: ""
  # As in sha256:0123...; it pins the image whatever the tag says.
  digest: ""
  pullPolicy: IfNotPresent

imagePullSecrets: []

# Serve only Services with this spec.loadBalancerClass. Empty serves those that have none.
loadBalancerClass: ""

# debug, info, warn or error
logLevel: info

metrics:
  # 0 turns metrics off. A speaker's pod is not scheduled on a node where another pod declares this host port.
  port: 7472
  # Serve HTTPS, and only to bearer tokens that may get /metrics.
  secure: false
  # With secure: a Secret that has tls.crt and tls.key. Without one the certificate is self-signed.
  certSecret: ""
  # Needs the Prometheus Operator's CRDs.
  podMonitor:
    enabled: false
    # Those that your Prometheus selects PodMonitors by.
    labels: {}
    # As in 30s. The default is Prometheus's.
    interval: ""
    # With secure: a Secret in this namespace whose key "token" Prometheus sends.
    tokenSecret: ""
    # With secure: how Prometheus checks the certificate. By default it does not.
    tlsConfig: {}

controller:
  # Replicas elect a leader, so more than one is safe.
  replicas: 1
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  revisionHistoryLimit: 3
  terminationGracePeriodSeconds: 10
  priorityClassName: system-cluster-critical
  extraArgs: []
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
    - key: node-role.kubernetes.io/control-plane
      operator: Exists
      effect: NoSchedule
    - key: node-role.kubernetes.io/master
      operator: Exists
      effect: NoSchedule
    # By default a pod stays on a dead node for five minutes, and no new Service would get an address meanwhile.
    - key: node.kubernetes.io/unreachable
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 15
    - key: node.kubernetes.io/not-ready
      operator: Exists
      effect: NoExecute
      tolerationSeconds: 15

speaker:
  priorityClassName: system-node-critical
  extraArgs: []
  # Set no CPU limit: throttling works in periods of 100 ms, and would delay answers and failover by as much.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations:
    - key: node-role.kubernetes.io/control-plane
      operator: Exists
      effect: NoSchedule
    - key: node-role.kubernetes.io/master
      operator: Exists
      effect: NoSchedule
