# Addresses to hand out and announce on layer 2: a range, a CIDR, auto or subnet+240-250, or a list of them.
pool: []
# Any other configuration: a list of objects of the metallb.io kinds, or their YAML as text (--set-file config=FILE).
config: ""
# Serve only Services with this spec.loadBalancerClass. Empty serves those that have none.
loadBalancerClass: ""
# Beside that class, serve the Services that have none too.
defaultLoadBalancer: false
# debug, info, warn or error.
logLevel: info

image:
  # The image of both roles.
  repository: localhost/fairlead
  # The default is the chart's appVersion.
  tag: ""
  # As in sha256:0123...; it pins the image whatever the tag says.
  digest: ""
  # IfNotPresent, Always or Never.
  pullPolicy: IfNotPresent
# Secrets with the registry's credentials, each as {name: NAME}.
imagePullSecrets: []

# Labels for every object but the CRDs, and for the pods.
commonLabels: {}
# Annotations for every object but the CRDs and the pods.
commonAnnotations: {}

crds:
  # Install and upgrade the CRDs. If this is off, apply what fairlead manifests --crds prints.
  enabled: true
rbac:
  # Create the roles and their bindings.
  create: true
  # Hold each speaker to its own node's objects, with a ValidatingAdmissionPolicy. That needs Kubernetes 1.30: before
  # it, Helm leaves the policy out by itself, and fairlead manifests needs this to be false.
  admissionPolicy: true

controller:
  # Run the controller.
  enabled: true
  # Replicas elect a leader, so more than one is safe.
  replicas: 1
  # The Deployment's strategy. With type Recreate, rollingUpdate is left out.
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  # How many old ReplicaSets to keep.
  revisionHistoryLimit: 3
  # How long a pod may take to stop. The last one to go writes to every Service that is Ready.
  terminationGracePeriodSeconds: 30
  podDisruptionBudget:
    # Create a PodDisruptionBudget.
    enabled: false
    # A number or a percentage.
    maxUnavailable: 1
    # If set, it is used in place of maxUnavailable.
    minAvailable: ""
  # One with no labelSelector selects the controller's pods.
  topologySpreadConstraints: []
  # If set, it is used in place of the common logLevel.
  logLevel: ""
  # More flags.
  extraArgs: []
  # More environment variables, as in a container's env.
  extraEnv: []
  # More containers.
  extraContainers: []
  # Labels for the Deployment and its pods.
  labels: {}
  # Annotations for the Deployment.
  annotations: {}
  # Labels for the pods.
  podLabels: {}
  # Annotations for the pods.
  podAnnotations: {}
  serviceAccount:
    # Create the ServiceAccount.
    create: true
    # The default is "controller".
    name: ""
    # Annotations for the ServiceAccount.
    annotations: {}
  # The pods' priority class.
  priorityClassName: system-cluster-critical
  # The pods' runtime class.
  runtimeClassName: ""
  # The container's requests and limits.
  resources:
    requests:
      cpu: 20m
      memory: 64Mi
  # The nodes that the pods may run on.
  nodeSelector:
    kubernetes.io/os: linux
  # The pods' affinity.
  affinity: {}
  # Without the last two, a pod stays on a dead node for five minutes, in which no new Service gets an address.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
    - {key: node.kubernetes.io/unreachable, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
    - {key: node.kubernetes.io/not-ready, operator: Exists, effect: NoExecute, tolerationSeconds: 15}
  # The pods' security context. On OpenShift, set runAsUser and runAsGroup to null.
  securityContext:
    runAsNonRoot: true
    runAsUser: 65534
    runAsGroup: 65534
    seccompProfile:
      type: RuntimeDefault
  # The container's security context.
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
  # The port of /healthz and /readyz.
  healthPort: 17472
  # Whether there is a readiness probe, and its timing.
  readinessProbe:
    enabled: true
    periodSeconds: 2
    timeoutSeconds: 2
  # Whether there is a liveness probe, and its timing.
  livenessProbe:
    enabled: true
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  # If set, it is used in place of metrics.certSecret.
  certSecret: ""

speaker:
  # Run the speakers. Turn this off if the CNI announces: the chart's pool then only hands out addresses.
  enabled: true
  # Announce from nodes that have the label node.kubernetes.io/exclude-from-external-load-balancers too.
  ignoreExcludeLB: false
  # Add the NET_ADMIN capability, for nftables rules of the speaker's own. With them, connections survive the move of an
  # address, and an address answers ping.
  netAdmin: true
  # Fail over within 50 ms on layer 2. That takes five times the probes, and a short pause of a node moves its addresses.
  fastFailover: false
  # The DaemonSet's strategy. One node at a time leaves another speaker to answer in its place.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  # The pause between two nodes of a rollout, in which BGP converges.
  minReadySeconds: 3
  # How long a pod may take to stop.
  terminationGracePeriodSeconds: 10
  # If set, it is used in place of the common logLevel.
  logLevel: ""
  # More flags.
  extraArgs: []
  # More environment variables, as in a container's env.
  extraEnv: []
  # More containers.
  extraContainers: []
  # Labels for the DaemonSet and its pods.
  labels: {}
  # Annotations for the DaemonSet.
  annotations: {}
  # Labels for the pods.
  podLabels: {}
  # Annotations for the pods.
  podAnnotations: {}
  serviceAccount:
    # Create the ServiceAccount.
    create: true
    # The default is "speaker".
    name: ""
    # Annotations for the ServiceAccount.
    annotations: {}
  # The pods' priority class.
  priorityClassName: system-node-critical
  # The pods' runtime class.
  runtimeClassName: ""
  # Set no CPU limit: throttling works in periods of 100 ms, and would delay answers and failover by as much.
  resources:
    requests:
      cpu: 50m
      memory: 64Mi
  # The nodes that get a speaker.
  nodeSelector:
    kubernetes.io/os: linux
  # The pods' affinity.
  affinity: {}
  # A node with any other taint gets no speaker. A list given here replaces this one.
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
    - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
  # The pods' security context. Kubernetes gives added capabilities to no user but root.
  securityContext:
    runAsUser: 0
    seccompProfile:
      type: RuntimeDefault
  # The container's security context.
  containerSecurityContext:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
      add: [NET_RAW]
  # The port of /healthz and /readyz, on the node.
  healthPort: 17472
  # Whether there is a readiness probe, and its timing.
  readinessProbe:
    enabled: true
    periodSeconds: 2
    timeoutSeconds: 2
  # Whether there is a liveness probe, and its timing.
  livenessProbe:
    enabled: true
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 6
  # If set, it is used in place of metrics.certSecret.
  certSecret: ""

controlPlane:
  # An address for the API server, which a DaemonSet on the control-plane nodes then holds. It must be among the
  # subject alternative names of every API server's certificate.
  address: ""
  # More flags for fairlead control-plane, such as --port=8443.
  extraArgs: []
  # The container's requests and limits. Set no CPU limit.
  resources:
    requests:
      cpu: 25m
      memory: 32Mi

metrics:
  # 0 turns metrics off. A speaker's pod is not scheduled on a node where another pod declares this host port.
  port: 7472
  # Serve HTTPS, and only to bearer tokens that may get /metrics. With false, any host on the LAN can read them.
  secure: true
  # With secure: a Secret that has tls.crt and tls.key. Without one the certificate is self-signed.
  certSecret: ""
  tls:
    # With secure: VersionTLS12 or VersionTLS13, which is the default.
    minVersion: ""
    # With secure: the ciphers for TLS 1.2, with commas between them.
    cipherSuites: ""
    # With secure: the key exchanges, with commas between them.
    curvePreferences: ""
  # Give the pods prometheus.io annotations, unless metrics are secure or a monitor is on.
  scrapeAnnotations: true
  # The job label that the monitors give. Alerts written for MetalLB need "metallb", which is the default if a monitor
  # is turned on by MetalLB's name for it. Otherwise the default is "fairlead".
  job: ""
  podMonitor:
    # Create a PodMonitor. It needs the Prometheus Operator's CRDs.
    enabled: false
    # The labels that your Prometheus selects PodMonitors by.
    labels: {}
    # Annotations for the PodMonitor.
    annotations: {}
    # As in 30s. The default is Prometheus's.
    interval: ""
    # Rules for the labels of targets.
    relabelings: []
    # Rules for the labels of series.
    metricRelabelings: []
    # With secure: a Secret in this namespace whose key "token" Prometheus sends. By default the chart makes one.
    tokenSecret: ""
    # With secure: how Prometheus checks the certificate. By default it does not.
    tlsConfig: {}
  serviceMonitor:
    # Create a ServiceMonitor and its headless Service, in place of a PodMonitor.
    enabled: false
    # The labels that your Prometheus selects ServiceMonitors by.
    labels: {}
    # Annotations for the ServiceMonitor.
    annotations: {}
    # As in 30s. The default is Prometheus's.
    interval: ""
    # Rules for the labels of targets.
    relabelings: []
    # Rules for the labels of series.
    metricRelabelings: []
    # With secure: a Secret in this namespace whose key "token" Prometheus sends. By default the chart makes one.
    tokenSecret: ""
    # With secure: how Prometheus checks the certificate. By default it does not.
    tlsConfig: {}
  prometheus:
    # With a monitor: Prometheus's ServiceAccount, if it needs permission to find targets in this namespace.
    serviceAccount: ""
    # The namespace of that ServiceAccount. The default is this one.
    namespace: ""
  prometheusRule:
    # Create a PrometheusRule with Fairlead's alerts.
    enabled: false
    # The labels that your Prometheus selects PrometheusRules by.
    labels: {}
    # Annotations for the PrometheusRule.
    annotations: {}
    # More rules.
    extraAlerts: []
  dashboard:
    # Create a ConfigMap with the Grafana dashboard.
    enabled: false
    # The namespace in which Grafana looks for it. The default is this one.
    namespace: ""
    # The labels that Grafana's sidecar selects ConfigMaps by.
    labels:
      grafana_dashboard: "1"
    # Annotations for the ConfigMap, such as the one that names its folder.
    annotations: {}
