{{- /* Each template in this file takes (list $ ROLE), where ROLE is "controller" or "speaker". */}}

{{- /* fairlead.workloadMetadata prints the metadata of a role's Deployment or DaemonSet. */}}
{{- define "fairlead.workloadMetadata" }}
{{- $role := index (first .).Values (last .) }}
{{- $labels := merge (include "fairlead.selector" (last .) | fromYaml) $role.labels -}}
metadata:
  name: {{ last . }}
  namespace: {{ quote (first .).Release.Namespace }}
  {{- include "fairlead.metadata" (list (first .) (dict "labels" $labels "annotations" $role.annotations)) }}
{{- end }}

{{- /* fairlead.account prints the name of a role's ServiceAccount, in quotes. */}}
{{- define "fairlead.account" }}
  {{- or (index (first .).Values (last .)).serviceAccount.name (last .) | quote }}
{{- end }}

{{- /* fairlead.certSecret prints the name of the Secret with a role's certificate for metrics, if it uses one. */}}
{{- define "fairlead.certSecret" }}
  {{- $values := (first .).Values }}
  {{- if $values.metrics.secure }}
    {{- or (index $values (last .)).certSecret $values.metrics.certSecret }}
  {{- end }}
{{- end }}

{{- /* fairlead.pod prints a role's pod template. */}}
{{- define "fairlead.pod" }}
{{- $values := (first .).Values }}
{{- $role := index $values (last .) }}
{{- $labels := merge (include "fairlead.selector" (last .) | fromYaml) (dict "app.kubernetes.io/name" "fairlead") }}
{{- $labels = merge $labels $role.podLabels $role.labels $values.commonLabels }}
{{- $annotations := deepCopy $role.podAnnotations }}
{{- with $values.metrics }}
  {{- if and .port .scrapeAnnotations (not (or .secure .podMonitor.enabled .serviceMonitor.enabled)) }}
    {{- $annotations = merge $annotations (dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .port)) }}
  {{- end }}
{{- end -}}
metadata:
  {{- include "fairlead.fields" (list 2 (dict "labels" $labels "annotations" $annotations)) }}
spec:
  serviceAccountName: {{ include "fairlead.account" . }}
  {{- if eq (last .) "speaker" }}
  hostNetwork: true
  {{- end }}
  terminationGracePeriodSeconds: {{ int $role.terminationGracePeriodSeconds }}
  # The API server is reached by address, so Fairlead works before cluster DNS does.
  dnsPolicy: Default
  enableServiceLinks: false
  {{- include "fairlead.fields" (list 2 (pick $values "imagePullSecrets")) }}
  {{- include "fairlead.fields" (list 2 (pick $role "priorityClassName" "runtimeClassName" "securityContext")) }}
  {{- include "fairlead.fields" (list 2 (pick $role "nodeSelector" "affinity" "tolerations")) }}
  {{- with $role.topologySpreadConstraints }}
  topologySpreadConstraints:
    {{- $own := dict "labelSelector" (dict "matchLabels" (include "fairlead.selector" (last $) | fromYaml)) }}
    {{- range . }}
    {{- list (ternary . (merge dict . $own) (hasKey . "labelSelector")) | toYaml | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- with include "fairlead.certSecret" . }}
  volumes:
    - name: metrics-certificate
      secret:
        secretName: {{ quote . }}
        # The certificate's issuer may itself be waiting for an address.
        optional: true
  {{- end }}
  containers:
    {{- include "fairlead.container" . | nindent 4 }}
    {{- with $role.extraContainers }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end }}

{{- /* fairlead.container prints a role's container, as an item of a list. */}}
{{- define "fairlead.container" }}
{{- $values := (first .).Values }}
{{- $role := index $values (last .) }}
{{- $speaker := eq (last .) "speaker" }}
{{- if eq (int $role.healthPort) (int $values.metrics.port) }}
  {{- fail (printf "metrics.port and %s.healthPort are both %v: give each its own" (last .) $role.healthPort) }}
{{- end -}}
- name: {{ last . }}
  {{- include "fairlead.image" (first .) | nindent 2 }}
  args:
    {{- include "fairlead.args" . | nindent 4 }}
  {{- if or $speaker $role.extraEnv }}
  env:
    {{- if $speaker }}
    - name: NODE_NAME
      valueFrom:
        fieldRef:
          # Left to its default, apiVersion would make a server-side apply conflict with a client-side one.
          apiVersion: v1
          fieldPath: spec.nodeName
    - name: FAIRLEAD_POD_NAME
      valueFrom:
        fieldRef:
          apiVersion: v1
          fieldPath: metadata.name
    {{- end }}
    {{- with $role.extraEnv }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
  {{- with $values.metrics.port }}
  ports:
    - name: monitoring
      containerPort: {{ . }}
      protocol: TCP
  {{- end }}
  {{- if include "fairlead.certSecret" . }}
  volumeMounts:
    - name: metrics-certificate
      mountPath: /etc/fairlead/metrics
      readOnly: true
  {{- end }}
  {{- range $probe, $path := dict "livenessProbe" "/healthz" "readinessProbe" "/readyz" }}
  {{- if (index $role $probe).enabled }}
  {{ $probe }}:
    httpGet:
      {{- if $speaker }}
      host: 127.0.0.1
      {{- end }}
      path: {{ $path }}
      port: {{ $role.healthPort }}
    {{- include "fairlead.fields" (list 4 (omit (index $role $probe) "enabled" "port")) }}
  {{- end }}
  {{- end }}
  {{- $security := $role.containerSecurityContext }}
  {{- if $speaker }}
    {{- $needed := list "NET_RAW" (and $role.netAdmin "NET_ADMIN") | compact }}
    {{- $added := concat (or (index (or $security.capabilities dict) "add") list) $needed | uniq }}
    {{- $security = mergeOverwrite (deepCopy $security) (dict "capabilities" (dict "add" $added)) }}
  {{- end }}
  {{- include "fairlead.fields" (list 2 (dict "resources" $role.resources "securityContext" $security)) }}
{{- end }}

{{- /* fairlead.args prints a role's command line, as a list. */}}
{{- define "fairlead.args" }}
{{- $values := (first .).Values }}
{{- $role := index $values (last .) -}}
- {{ last . }}
- --log-level={{ or $role.logLevel $values.logLevel }}
- --port={{ $values.metrics.port }}
- --health-probe-port={{ $role.healthPort }}
- --metrics-secure={{ $values.metrics.secure }}
{{- if $values.metrics.secure }}
  {{- range $key, $value := $values.metrics.tls }}
    {{- with $value }}
- {{ print "--tls-" (kebabcase $key) "=" . | quote }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if include "fairlead.certSecret" . }}
- --metrics-cert-dir=/etc/fairlead/metrics
{{- end }}
{{- if not $values.speaker.enabled }}
- --allocation-only
{{- end }}
{{- with $values.loadBalancerClass }}
- {{ print "--lb-class=" . | quote }}
{{- end }}
{{- if $values.defaultLoadBalancer }}
- --default-lb
{{- end }}
{{- if $role.ignoreExcludeLB }}
- --ignore-exclude-lb
{{- end }}
{{- if $role.fastFailover }}
- --probe-interval=12ms
- --probe-retry-interval=6ms
{{- end }}
{{- range $role.extraArgs }}
- {{ quote . }}
{{- end }}
{{- end }}
