{{- include "fairlead.resolve" . }}
{{- $metrics := .Values.metrics }}
{{- if and $metrics.podMonitor.enabled $metrics.serviceMonitor.enabled }}
  {{- fail "metrics.podMonitor and metrics.serviceMonitor would scrape each pod twice: enable only one" }}
{{- end }}
{{- $name := ternary "podMonitor" "serviceMonitor" (not $metrics.serviceMonitor.enabled) }}
{{- $monitor := index $metrics $name }}
{{- if $monitor.enabled }}
{{- if not $metrics.port }}
  {{- fail (printf "metrics.%s.enabled needs metrics: set metrics.port to a port other than 0" $name) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: {{ title $name }}
metadata:
  name: fairlead
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $ $monitor) }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlead
  {{ ternary "podMetricsEndpoints" "endpoints" (eq $name "podMonitor") }}:
    - port: monitoring
      # The operator's own labels "service" and "namespace" would otherwise displace those of our series.
      honorLabels: true
      relabelings:
        - action: replace
          targetLabel: job
          replacement: {{ quote $metrics.job }}
        {{- with $monitor.relabelings }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      {{- include "fairlead.fields" (list 6 (pick $monitor "interval" "metricRelabelings")) }}
      {{- if $metrics.secure }}
      scheme: https
      authorization:
        credentials:
          name: {{ or $monitor.tokenSecret "fairlead-scraper" | quote }}
          key: token
      tlsConfig:
        {{- or $monitor.tlsConfig (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
      {{- end }}
{{- if and $metrics.secure (not $monitor.tokenSecret) }}
{{- /* By default Prometheus does not check the certificate, so it gets a token that can do nothing else. */}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fairlead-scraper
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: fairlead-scraper
  namespace: {{ quote .Release.Namespace }}
  {{- $account := dict "kubernetes.io/service-account.name" "fairlead-scraper" }}
  {{- include "fairlead.metadata" (list $ (dict "annotations" $account)) }}
{{- if .Values.rbac.create }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:metrics-reader
  {{- include "fairlead.metadata" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}:metrics-reader
subjects:
  - kind: ServiceAccount
    name: fairlead-scraper
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- end }}
{{- if eq $name "serviceMonitor" }}
---
apiVersion: v1
kind: Service
metadata:
  name: fairlead-metrics
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
spec:
  clusterIP: None
  # The metrics of a pod that is not ready say why.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: fairlead
  ports:
    - name: monitoring
      port: {{ $metrics.port }}
      targetPort: monitoring
      protocol: TCP
{{- end }}
{{- if and .Values.rbac.create $metrics.prometheus.serviceAccount }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fairlead-prometheus
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
rules:
  - apiGroups: [""]
    resources: [pods, services, endpoints]
    verbs: [get, list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fairlead-prometheus
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: fairlead-prometheus
subjects:
  - kind: ServiceAccount
    name: {{ quote $metrics.prometheus.serviceAccount }}
    namespace: {{ or $metrics.prometheus.namespace .Release.Namespace | quote }}
{{- end }}
{{- end }}
