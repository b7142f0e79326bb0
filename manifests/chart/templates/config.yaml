{{- /* An upgrade must be able to empty the ConfigMap, because Helm is told never to delete it. */ -}}
{{- if or .Values.pool .Values.config .Release.IsUpgrade -}}
# A ConfigMap can be created in the same apply as the CRDs. Custom resources cannot.
apiVersion: v1
kind: ConfigMap
metadata:
  name: fairlead-config
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
    fairlead.io/config: "true"
  {{- if eq .Release.Service "Helm" }}
  annotations:
    helm.sh/resource-policy: keep
  {{- end }}
data:
  {{- with .Values.pool }}
  pool.yaml: |
    apiVersion: metallb.io/v1beta1
    kind: IPAddressPool
    metadata:
      name: fairlead-default
    spec:
      addresses:
        {{- if kindIs "string" . }}
        {{- toYaml (list .) | nindent 8 }}
        {{- else }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    ---
    apiVersion: metallb.io/v1beta1
    kind: L2Advertisement
    metadata:
      name: fairlead-default
    spec:
      ipAddressPools:
        - fairlead-default
  {{- end }}
  {{- with .Values.config }}
  config.yaml: |2
    {{- nindent 4 . }}
  {{- end }}
{{- end }}
