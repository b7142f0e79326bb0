{{- include "fairlead.resolve" . }}
{{- with .Values.controller }}
{{- if .enabled }}
apiVersion: apps/v1
kind: Deployment
{{ include "fairlead.workloadMetadata" (list $ "controller") }}
spec:
  replicas: {{ int .replicas }}
  revisionHistoryLimit: {{ int .revisionHistoryLimit }}
  strategy:
    {{- include "fairlead.strategy" .strategy | nindent 4 }}
  selector:
    matchLabels:
      {{- include "fairlead.selector" "controller" | nindent 6 }}
  template:
    {{- include "fairlead.pod" (list $ "controller") | nindent 4 }}
{{- if .podDisruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: controller
  namespace: {{ quote $.Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
spec:
  {{- with .podDisruptionBudget.minAvailable }}
  minAvailable: {{ toJson . }}
  {{- else }}
  maxUnavailable: {{ toJson .podDisruptionBudget.maxUnavailable }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "fairlead.selector" "controller" | nindent 6 }}
{{- end }}
{{- end }}
{{- end }}
