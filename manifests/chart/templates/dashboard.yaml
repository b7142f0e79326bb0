{{- include "fairlead.resolve" . }}
{{- with .Values.metrics.dashboard }}
{{- if .enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlead-dashboard
  namespace: {{ or .namespace $.Release.Namespace | quote }}
  {{- include "fairlead.metadata" (list $ .) }}
data:
  fairlead.json: |
    {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
