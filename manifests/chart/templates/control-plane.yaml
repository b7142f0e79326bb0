{{- include "fairlead.resolve" . }}
{{- if .Values.controlPlane.address }}
{{- /*
Whoever uninstalls the load balancer may be reaching the API server through this address. So Helm keeps these objects,
and they have a name label of their own, which fairlead uninstall does not select.
*/}}
{{- $selector := dict "app.kubernetes.io/name" "fairlead-control-plane" }}
{{- $labels := merge dict $selector .Values.commonLabels }}
{{- $keep := ternary (dict "helm.sh/resource-policy" "keep") dict (eq .Release.Service "Helm") }}
{{- $metadata := dict "labels" $labels "annotations" (merge dict $keep .Values.commonAnnotations) }}
# It has no rights. Its token only lets a member ask /readyz where anonymous access is off.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: control-plane
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.fields" (list 2 $metadata) }}
---
# Every API server's certificate must have {{ .Values.controlPlane.address }} among its names (tls-san, or certSANs).
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: control-plane
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.fields" (list 2 $metadata) }}
spec:
  minReadySeconds: 3
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 1
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  template:
    metadata:
      {{- include "fairlead.fields" (list 6 (dict "labels" $labels)) }}
    spec:
      serviceAccountName: control-plane
      {{- include "fairlead.fields" (list 6 (pick .Values "imagePullSecrets")) }}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions: [{key: node-role.kubernetes.io/control-plane, operator: Exists}]
      tolerations:
        - operator: Exists
      {{- $token := "--token-file=/var/run/secrets/kubernetes.io/serviceaccount/token" }}
      {{- include "fairlead.member" (list $ (list $token)) | nindent 6 }}
{{- end }}
