{{- /*
fairlead.resolve completes .Values in place, with missing defaults and with what was given by MetalLB's names. Every
template calls it first. It prints nothing.
*/}}
{{- define "fairlead.resolve" }}
  {{- if not .Values.resolved }}
    {{- $defaults := .Files.Get "files/defaults.yaml" | fromYaml }}
    {{- include "fairlead.fillDefaults" (list .Values (deepCopy $defaults)) }}
    {{- range $theirs, $ours := (.Files.Get "files/metallb.yaml" | fromYaml).renamed }}
      {{- range $role := list "controller" "speaker" }}
        {{- $from := replace "ROLE" $role $theirs }}
        {{- $to := replace "ROLE" $role $ours }}
        {{- include "fairlead.rename" (dict "values" $.Values "defaults" $defaults "from" $from "to" $to) }}
      {{- end }}
    {{- end }}
    {{- include "fairlead.applySwitches" (dict "values" .Values "defaults" $defaults) }}
    {{- include "fairlead.fitSecurityContexts" .Values }}
    {{- $_ := set .Values "resolved" true }}
  {{- end }}
{{- end }}

{{- /*
fairlead.fillDefaults takes (list VALUES DEFAULTS), and adds the defaults that the values lack: helm upgrade
--reuse-values gives a chart the defaults of the release before. Values that null may remove stay removed.
*/}}
{{- define "fairlead.fillDefaults" }}
  {{- $values := first . }}
  {{- $sections := list "image" "crds" "rbac" "controller" "speaker" "serviceAccount" "metrics" "podMonitor" }}
  {{- $sections = append $sections "controlPlane" }}
  {{- range $key, $default := omit (last .) "nodeSelector" "priorityClassName" "resources" "strategy" "tolerations" }}
    {{- if kindIs "invalid" (index $values $key) }}
      {{- $_ := set $values $key $default }}
    {{- else if has $key $sections }}
      {{- include "fairlead.fillDefaults" (list (index $values $key) $default) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* fairlead.get takes (list VALUES "a.b.c"), and prints {"value": ...} as JSON, with null for a missing one. */}}
{{- define "fairlead.get" }}
  {{- $value := first . }}
  {{- range splitList "." (last .) }}
    {{- $value = index (or $value dict) . }}
  {{- end }}
  {{- toJson (dict "value" $value) }}
{{- end }}

{{- /* fairlead.rename copies the value at one path to another, by the rule in files/metallb.yaml. */}}
{{- define "fairlead.rename" }}
  {{- with $given := (include "fairlead.get" (list .values .from) | fromJson).value }}
    {{- $path := splitList "." $.to }}
    {{- $parent := $.values }}
    {{- range initial $path }}
      {{- $parent = index $parent . }}
    {{- end }}
    {{- if kindIs "map" $given }}
      {{- $_ := set $parent (last $path) (mergeOverwrite $given (or (index $parent (last $path)) dict)) }}
    {{- else if eq (include "fairlead.get" (list $.values $.to)) (include "fairlead.get" (list $.defaults $.to)) }}
      {{- $_ := set $parent (last $path) $given }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /* fairlead.applySwitches acts on those of MetalLB's values that have no counterpart among ours. */}}
{{- define "fairlead.applySwitches" }}
  {{- $speaker := .values.speaker }}
  {{- if kindIs "bool" $speaker.tolerateMaster }}
    {{- $tolerations := ternary .defaults.speaker.tolerations list $speaker.tolerateMaster }}
    {{- range $speaker.tolerations }}
      {{- if not (has . $.defaults.speaker.tolerations) }}
        {{- $tolerations = append $tolerations . }}
      {{- end }}
    {{- end }}
    {{- $_ := set $speaker "tolerations" $tolerations }}
  {{- end }}
  {{- $theirs := or .values.prometheus dict }}
  {{- if eq (toString $theirs.rbacPrometheus) "false" }}
    {{- $_ := set .values.metrics.prometheus "serviceAccount" "" }}
  {{- end }}
  {{- $asMetalLB := or ($theirs.podMonitor).enabled ($theirs.serviceMonitor).enabled }}
  {{- range pick .values "controller" "speaker" }}
    {{- $asMetalLB = or $asMetalLB ((.metrics).serviceMonitor).enabled ((.prometheus).serviceMonitor).enabled }}
  {{- end }}
  {{- $_ := set .values.metrics "job" (or .values.metrics.job (and $asMetalLB "metallb") "fairlead") }}
{{- end }}

{{- /*
fairlead.fitSecurityContexts takes the values. It removes from each security context the fields that the API server
would refuse there, and lists them in the value "misplaced".
*/}}
{{- define "fairlead.fitSecurityContexts" }}
  {{- $both := list "runAsUser" "runAsGroup" "runAsNonRoot" "seLinuxOptions" "seccompProfile" "appArmorProfile" }}
  {{- $pod := list "fsGroup" "fsGroupChangePolicy" "supplementalGroups" "supplementalGroupsPolicy" "sysctls" }}
  {{- $pod = concat $both $pod (list "seLinuxChangePolicy") }}
  {{- $container := list "capabilities" "privileged" "allowPrivilegeEscalation" "readOnlyRootFilesystem" "procMount" }}
  {{- $misplaced := list }}
  {{- range $role := list "controller" "speaker" }}
    {{- range $key, $known := dict "securityContext" $pod "containerSecurityContext" (concat $both $container) }}
      {{- $context := index $ $role $key }}
      {{- range keys $context | sortAlpha }}
        {{- if not (has . $known) }}
          {{- $misplaced = append $misplaced (print $role "." $key "." .) }}
          {{- $_ := unset $context . }}
        {{- end }}
      {{- end }}
      {{- if $context.privileged }}
        {{- $_ := unset $context "allowPrivilegeEscalation" }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $_ := set . "misplaced" $misplaced }}
{{- end }}

{{- /* fairlead.warnings prints a line for each value that will not do what its author may expect. */}}
{{- define "fairlead.warnings" }}
{{- include "fairlead.resolve" . }}
{{- range (.Files.Get "files/metallb.yaml" | fromYaml).ignored }}
  {{- $given := list }}
  {{- range $pattern := .values }}
    {{- range list (replace "ROLE" "controller" $pattern) (replace "ROLE" "speaker" $pattern) | uniq }}
      {{- if (include "fairlead.get" (list $.Values .) | fromJson).value }}
        {{- $given = append $given . }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- if $given }}
warning: {{ join ", " $given }}: no effect. {{ .why }}
  {{- end }}
{{- end }}
{{- with .Values.misplaced }}
warning: {{ join ", " . }}: no effect. securityContext takes a pod's fields, and containerSecurityContext a container's.
{{- end }}
{{- with .Values.speaker }}
  {{- $onControlPlane := or (not .enabled) (kindIs "bool" .tolerateMaster) }}
  {{- range .tolerations }}
    {{- $onControlPlane = or $onControlPlane (not .key) (eq .key "node-role.kubernetes.io/control-plane") }}
  {{- end }}
  {{- if not $onControlPlane }}
warning: speaker.tolerations: tainted control-plane nodes get no speaker. Set speaker.tolerateMaster to true or false.
  {{- end }}
  {{- if and .enabled ((.resources).limits).cpu }}
warning: speaker.resources.limits.cpu: throttling can delay answers and failover by 100 ms. Remove the limit.
  {{- end }}
{{- end }}
{{- with .Values.metrics }}
  {{- $tls := concat (values .tls) (list .certSecret $.Values.controller.certSecret $.Values.speaker.certSecret) }}
  {{- if and (not .secure) (compact $tls) }}
warning: metrics.secure: it is off, so metrics are plain HTTP and the TLS values have no effect. Set it to true.
  {{- end }}
  {{- if and .secure ($.Values.prometheus).scrapeAnnotations }}
warning: prometheus.scrapeAnnotations: no effect. Metrics need a token: turn a monitor on, or metrics.secure off.
  {{- end }}
{{- end }}
{{- end }}
