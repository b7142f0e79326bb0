{{- include "fairlead.resolve" . }}
# Put this in /etc/kubernetes/manifests on every control-plane node.
# Every API server's certificate must have {{ .Values.controlPlane.address }} among its names. kubeadm adds it if it is
# the controlPlaneEndpoint; otherwise list it in apiServer.certSANs.
apiVersion: v1
kind: Pod
metadata:
  name: fairlead-control-plane
  namespace: kube-system
  labels:
    {{- merge (dict "app.kubernetes.io/name" "fairlead-control-plane") .Values.commonLabels | toYaml | nindent 4 }}
spec:
  {{- include "fairlead.member" (list $ list) | nindent 2 }}
