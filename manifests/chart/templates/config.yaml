{{- include "fairlead.resolve" . }}
{{- $configured := or .Values.pool .Values.config }}
{{- /*
Helm is told never to delete the ConfigMap, so an upgrade that takes the configuration away empties the release's own.
Emptied, it loses the label that has the roles read it.
*/}}
{{- $live := and .Release.IsUpgrade (lookup "v1" "ConfigMap" .Release.Namespace "fairlead-config") }}
{{- $owner := dig "metadata" "annotations" "meta.helm.sh/release-name" "" (or $live dict) }}
{{- if or $configured (and $owner (eq $owner .Release.Name)) }}
{{- $labels := and $configured (dict "fairlead.io/config" "true") }}
{{- $annotations := and (eq .Release.Service "Helm") (dict "helm.sh/resource-policy" "keep") }}
# A ConfigMap can be created in the same apply as the CRDs. Custom resources cannot.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlead-config
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $ (dict "labels" $labels "annotations" $annotations)) }}
{{- if $configured }}
data:
{{- end }}
  {{- with .Values.pool }}
  pool.yaml: |
    apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata:
      name: fairlead-default
      {{- if not $.Values.speaker.enabled }}
      annotations:
        fairlead.io/announce: "false"
      {{- end }}
    spec:
      addresses:
        {{- ternary (list .) . (kindIs "string" .) | toYaml | nindent 8 }}
    {{- if $.Values.speaker.enabled }}
    ---
    apiVersion: metallb.io/v1beta1
    kind: L2Advertisement
    metadata:
      name: fairlead-default
    spec:
      ipAddressPools:
        - fairlead-default
    {{- end }}
  {{- end }}
  {{- with .Values.config }}
  config.yaml: |2
    {{- if kindIs "string" . }}
    {{- nindent 4 . }}
    {{- else }}
    {{- range . }}
    ---
    {{- toYaml . | nindent 4 }}
    {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
