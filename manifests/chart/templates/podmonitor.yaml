{{- with .Values.metrics }}
{{- if .podMonitor.enabled }}
{{- if not .port }}
{{- fail "metrics.podMonitor.enabled needs metrics: set metrics.port to a port other than 0" }}
{{- end }}
{{- if and .secure (not .podMonitor.tokenSecret) }}
{{- fail "with metrics.secure, the PodMonitor needs a token: set metrics.podMonitor.tokenSecret" }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: fairlead
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- merge (dict "app.kubernetes.io/name" "fairlead") .podMonitor.labels | toYaml | nindent 4 }}
spec:
  # The job is "fairlead", which the alert on failed scrapes looks for.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: fairlead
  podMetricsEndpoints:
    - port: monitoring
      {{- with .podMonitor.interval }}
      interval: {{ quote . }}
      {{- end }}
      {{- if .secure }}
      scheme: https
      authorization:
        credentials:
          name: {{ quote .podMonitor.tokenSecret }}
          key: token
      tlsConfig:
        {{- or .podMonitor.tlsConfig (dict "insecureSkipVerify" true) | toYaml | nindent 8 }}
      {{- end }}
{{- end }}
{{- end }}
