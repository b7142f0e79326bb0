# The values of MetalLB's chart, and of Bitnami's for it, that this chart has under another name, or not at all. The
# templates, the schema and the README all read this file. ROLE stands for controller and for speaker.

# Each of these gives its value to ours, unless it is empty or ours has been changed. Mappings are merged.
renamed:
  ROLE.containerPorts.metrics: metrics.port
  ROLE.extraEnvVars: ROLE.extraEnv
  ROLE.image.pullPolicy: image.pullPolicy
  ROLE.livenessProbe.port: ROLE.healthPort
  ROLE.metrics.serviceMonitor.enabled: metrics.serviceMonitor.enabled
  ROLE.metrics.serviceMonitor.interval: metrics.serviceMonitor.interval
  ROLE.metrics.serviceMonitor.labels: metrics.serviceMonitor.labels
  ROLE.metrics.serviceMonitor.metricRelabelings: metrics.serviceMonitor.metricRelabelings
  ROLE.metrics.serviceMonitor.relabelings: metrics.serviceMonitor.relabelings
  ROLE.podSecurityContext: ROLE.securityContext
  ROLE.prometheus.serviceMonitor.enabled: metrics.serviceMonitor.enabled
  ROLE.prometheus.serviceMonitor.interval: metrics.serviceMonitor.interval
  ROLE.prometheus.serviceMonitor.metricRelabelings: metrics.serviceMonitor.metricRelabelings
  ROLE.prometheus.serviceMonitor.relabelings: metrics.serviceMonitor.relabelings
  ROLE.readinessProbe.port: ROLE.healthPort
  controller.containerPort.metrics: metrics.port
  controller.tlsCipherSuites: metrics.tls.cipherSuites
  controller.tlsMinVersion: metrics.tls.minVersion
  prometheus.controllerMetricsTLSSecret: controller.certSecret
  prometheus.metricsPort: metrics.port
  prometheus.namespace: metrics.prometheus.namespace
  prometheus.podMonitor.additionalLabels: metrics.podMonitor.labels
  prometheus.podMonitor.annotations: metrics.podMonitor.annotations
  prometheus.podMonitor.enabled: metrics.podMonitor.enabled
  prometheus.podMonitor.interval: metrics.podMonitor.interval
  prometheus.podMonitor.metricRelabelings: metrics.podMonitor.metricRelabelings
  prometheus.podMonitor.relabelings: metrics.podMonitor.relabelings
  prometheus.prometheusRule.additionalLabels: metrics.prometheusRule.labels
  prometheus.prometheusRule.annotations: metrics.prometheusRule.annotations
  prometheus.prometheusRule.enabled: metrics.prometheusRule.enabled
  prometheus.prometheusRule.extraAlerts: metrics.prometheusRule.extraAlerts
  prometheus.scrapeAnnotations: metrics.scrapeAnnotations
  prometheus.serviceAccount: metrics.prometheus.serviceAccount
  prometheus.serviceMonitor.controller.additionalLabels: metrics.serviceMonitor.labels
  prometheus.serviceMonitor.controller.annotations: metrics.serviceMonitor.annotations
  prometheus.serviceMonitor.controller.tlsConfig: metrics.serviceMonitor.tlsConfig
  prometheus.serviceMonitor.enabled: metrics.serviceMonitor.enabled
  prometheus.serviceMonitor.interval: metrics.serviceMonitor.interval
  prometheus.serviceMonitor.metricRelabelings: metrics.serviceMonitor.metricRelabelings
  prometheus.serviceMonitor.relabelings: metrics.serviceMonitor.relabelings
  prometheus.serviceMonitor.speaker.additionalLabels: metrics.serviceMonitor.labels
  prometheus.serviceMonitor.speaker.annotations: metrics.serviceMonitor.annotations
  prometheus.serviceMonitor.speaker.tlsConfig: metrics.serviceMonitor.tlsConfig
  prometheus.speakerMetricsTLSSecret: speaker.certSecret
  prometheusRule.enabled: metrics.prometheusRule.enabled
  speaker.daemonset.hostPorts.metrics: metrics.port
  speaker.daemonset.terminationGracePeriodSeconds: speaker.terminationGracePeriodSeconds
  tls.cipherSuites: metrics.tls.cipherSuites
  tls.controllerMetricsTLSSecret: controller.certSecret
  tls.curvePreferences: metrics.tls.curvePreferences
  tls.minVersion: metrics.tls.minVersion
  tls.speakerMetricsTLSSecret: speaker.certSecret

# Each of these is a boolean that templates/_values.tpl acts on.
switches:
  prometheus.rbacPrometheus: If false, Prometheus's ServiceAccount is given no permissions.
  speaker.tolerateMaster: >-
    If true, the control-plane tolerations are added to speaker.tolerations; if false, they are removed from it.

# These have no effect, and the install says so, with the reason.
ignored:
  - why: The objects have fixed names.
    values: [nameOverride, fullnameOverride, namespaceOverride]
  - why: Both roles run Fairlead's image, which image.repository and image.tag name, and imagePullSecrets unlocks.
    values:
      - global.imageRegistry
      - global.imagePullSecrets
      - ROLE.image.registry
      - ROLE.image.repository
      - ROLE.image.tag
      - ROLE.image.digest
      - ROLE.image.pullSecrets
      - ROLE.image.debug
      - ROLE.command
  - why: Fairlead has no webhook.
    values: [controller.webhookMode, crds.validationFailurePolicy]
  - why: Speakers do not use memberlist.
    values: [speaker.memberlist, speaker.secretName, speaker.secretKey, speaker.secretValue, speaker.wanConfig]
  - why: BGP and BFD are built in, with no FRR.
    values:
      - frrk8s
      - frr-k8s
      - speaker.bgpDebounceTimeout
      - speaker.frr
      - speaker.frrMetrics
      - speaker.initContainers
      - speaker.reloader
  - why: A speaker picks its links by itself, and an L2Advertisement's interfaces can narrow them.
    values: [speaker.excludeInterfaces]
  - why: The liveness probe passes from the start, so there is no startup probe.
    values: [ROLE.startupProbe, ROLE.customStartupProbe]
  - why: The job label is metrics.job.
    values:
      - prometheus.podMonitor.jobLabel
      - prometheus.serviceMonitor.jobLabel
      - ROLE.metrics.serviceMonitor.jobLabel
      - ROLE.prometheus.serviceMonitor.jobLabel
  - why: Both roles serve metrics unless metrics.port is 0, and one monitor in this namespace scrapes them.
    values:
      - ROLE.metrics.enabled
      - ROLE.metrics.service
      - ROLE.metrics.serviceMonitor.honorLabels
      - ROLE.metrics.serviceMonitor.namespace
      - ROLE.metrics.serviceMonitor.scrapeTimeout
      - ROLE.metrics.serviceMonitor.selector
  - why: The PrometheusRule has Fairlead's own alerts. Add others to metrics.prometheusRule.extraAlerts.
    values:
      - prometheus.prometheusRule.addressPoolExhausted
      - prometheus.prometheusRule.addressPoolUsage
      - prometheus.prometheusRule.bgpSessionDown
      - prometheus.prometheusRule.configNotLoaded
      - prometheus.prometheusRule.staleConfig
  - why: With metrics.secure, the roles serve HTTPS themselves, on metrics.port.
    values: [prometheus.rbacProxy, prometheus.secureMetricsPort]
  - why: The chart creates no NetworkPolicy and no PodSecurityPolicy.
    values: [networkpolicies, networkPolicy, psp, ROLE.networkPolicy, ROLE.psp]
  - why: The old format is not read. Give what fairlead convert prints for it as the value config.
    values: [configInline, existingConfigMap]
  - why: Use the role's affinity or resources.
    values: [ROLE.nodeAffinityPreset, ROLE.podAffinityPreset, ROLE.podAntiAffinityPreset, ROLE.resourcesPreset]
  - why: Use the role's extraArgs, extraEnv, extraContainers, livenessProbe or readinessProbe.
    values:
      - ROLE.args
      - ROLE.extraEnvVarsCM
      - ROLE.extraEnvVarsSecret
      - ROLE.sidecars
      - ROLE.customLivenessProbe
      - ROLE.customReadinessProbe
  - why: Use controller.strategy or controller.podDisruptionBudget.
    values: [controller.updateStrategy, controller.pdb]
  - why: Use crds.enabled or rbac.create.
    values: [installCRDs, ROLE.rbac]
  - why: Give pools and advertisements as the value config, and apply other objects yourself.
    values: [extraDeploy]
  - why: Fairlead's pods have no such setting.
    values:
      - clusterDomain
      - diagnosticMode
      - kubeVersion
      - ROLE.automountServiceAccountToken
      - ROLE.serviceAccount.automountServiceAccountToken
      - ROLE.extraVolumes
      - ROLE.extraVolumeMounts
      - ROLE.hostAliases
      - ROLE.lifecycleHooks
      - ROLE.schedulerName
      - controller.initContainers
      - speaker.topologySpreadConstraints
