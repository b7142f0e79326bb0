{{- include "fairlead.resolve" . }}
{{- with .Values.speaker }}
{{- if .enabled }}
apiVersion: apps/v1
kind: DaemonSet
{{ include "fairlead.workloadMetadata" (list $ "speaker") }}
spec:
  minReadySeconds: {{ int .minReadySeconds }}
  updateStrategy:
    {{- include "fairlead.strategy" .updateStrategy | nindent 4 }}
  selector:
    matchLabels:
      {{- include "fairlead.selector" "speaker" | nindent 6 }}
  template:
    {{- include "fairlead.pod" (list $ "speaker") | nindent 4 }}
{{- end }}
{{- end }}
