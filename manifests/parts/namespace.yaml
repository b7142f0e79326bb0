apiVersion: v1
kind: Namespace
metadata:
  name: {{ quote .Release.Namespace }}
  labels:
    # The speaker needs the host's network and NET_RAW, which the baseline level forbids.
    pod-security.kubernetes.io/enforce: privileged
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
