{{- /*
fairlead.member prints what the pods of fairlead control-plane have in common, in a DaemonSet and as a static pod. It
takes (list $ FLAGS).
*/}}
{{- define "fairlead.member" }}
{{- $values := (first .).Values -}}
hostNetwork: true
priorityClassName: system-node-critical
terminationGracePeriodSeconds: 10
dnsPolicy: Default
enableServiceLinks: false
securityContext:
  runAsUser: 0
  seccompProfile:
    type: RuntimeDefault
containers:
  - name: control-plane
    {{- include "fairlead.image" (first .) | nindent 4 }}
    args:
      - control-plane
      - {{ print "--address=" $values.controlPlane.address | quote }}
      - --log-level={{ $values.logLevel }}
      {{- range concat (last .) $values.controlPlane.extraArgs }}
      - {{ quote . }}
      {{- end }}
    env:
      - name: NODE_NAME
        valueFrom:
          fieldRef:
            apiVersion: v1
            fieldPath: spec.nodeName
    livenessProbe:
      httpGet: {host: 127.0.0.1, path: /healthz, port: 17474}
      periodSeconds: 10
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: {host: 127.0.0.1, path: /readyz, port: 17474}
      periodSeconds: 2
      timeoutSeconds: 2
    {{- include "fairlead.fields" (list 4 (pick $values.controlPlane "resources")) }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
        add: [NET_RAW, NET_ADMIN]
{{- end }}
