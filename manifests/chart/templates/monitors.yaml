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
{{- if and $metrics.secure (not $monitor.tokenSecret) }}
  {{- fail (printf "with metrics.secure, Prometheus needs a token: set metrics.%s.tokenSecret" $name) }}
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
          name: {{ quote $monitor.tokenSecret }}
          key: token
      tlsConfig:
        {{- or $monitor.tlsConfig (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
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
