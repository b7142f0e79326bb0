{{- range $role, $kind := dict "controller" "Deployment" "speaker" "DaemonSet" }}
{{- $name := ternary (print "metallb-" $role) $role $.Values.helm }}
{{- $clusterName := print (ternary "metallb" "metallb-system" $.Values.helm) ":" $role }}
{{- $chartLabels := dict "app.kubernetes.io/name" "metallb" "app.kubernetes.io/component" $role }}
{{- $labels := toJson (ternary $chartLabels (dict "app" "metallb" "component" $role) $.Values.helm) }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}, namespace: metallb-system, labels: {{ $labels }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ quote $clusterName }}, labels: {{ $labels }}}
rules:
  - {apiGroups: [""], resources: [services/status], verbs: [update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ quote $clusterName }}, labels: {{ $labels }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $clusterName }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: metallb-system}]
---
apiVersion: apps/v1
kind: {{ $kind }}
metadata: {name: {{ $name }}, namespace: metallb-system, labels: {{ $labels }}}
spec:
  selector:
    matchLabels: {{ $labels }}
  template:
    metadata:
      labels: {{ $labels }}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 2
      {{- if eq $role "speaker" }}
      hostNetwork: true
      tolerations: [{key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}]
      {{- end }}
      volumes: [{name: metallb-only, secret: {secretName: metallb-webhook-cert}}]
      containers:
        - name: {{ $role }}
          image: localhost/probe:test
          args: [--port=9120{{ with $.Values.class }}, --lb-class={{ . }}{{ end }}]
          env: [{name: METALLB_ONLY, value: "true"}]
          ports: [{name: metallb-only, containerPort: 8080}]
          volumeMounts: [{name: metallb-only, mountPath: /metallb-only}]
          livenessProbe: {httpGet: {path: /metallb-only, port: metallb-only}, initialDelaySeconds: 10}
{{- end }}
