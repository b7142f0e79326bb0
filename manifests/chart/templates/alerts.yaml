{{- include "fairlead.resolve" . }}
{{- with .Values.metrics.prometheusRule }}
{{- if .enabled }}
{{- $job := printf "job=%q" $.Values.metrics.job }}
{{- $groups := ($.Files.Get "files/alerts.yaml" | replace `job=~"fairlead|metallb"` $job | fromYaml).groups }}
{{- with .extraAlerts }}
  {{- $groups = append $groups (dict "name" "fairlead-extra" "rules" .) }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fairlead
  namespace: {{ quote $.Release.Namespace }}
  {{- include "fairlead.metadata" (list $ .) }}
spec:
  groups:
    {{- toYaml $groups | nindent 4 }}
{{- end }}
{{- end }}
