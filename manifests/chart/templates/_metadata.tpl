{{- /* fairlead.fields takes (list INDENT MAPPING), and prints the fields that are not empty, each on a new line. */}}
{{- define "fairlead.fields" }}
  {{- range $key, $value := last . }}
    {{- if $value }}
      {{- dict $key $value | toYaml | nindent (first $) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- /*
fairlead.metadata prints an object's labels and annotations. It takes (list $), or (list $ OWN), where OWN may have
labels and annotations that win over the common ones.
*/}}
{{- define "fairlead.metadata" }}
  {{- $values := (first .).Values }}
  {{- $own := or (first (rest .)) dict }}
  {{- $labels := merge (dict "app.kubernetes.io/name" "fairlead") (or $own.labels dict) $values.commonLabels }}
  {{- $annotations := merge dict (or $own.annotations dict) $values.commonAnnotations }}
  {{- include "fairlead.fields" (list 2 (dict "labels" $labels "annotations" $annotations)) }}
{{- end }}

{{- /*
fairlead.selector prints the labels that select a role's pods. They are MetalLB's: a workload's selector cannot
change, so any others would forbid an apply over MetalLB's manifest.
*/}}
{{- define "fairlead.selector" -}}
app: metallb
component: {{ . }}
{{- end }}

{{- /* fairlead.strategy prints an update strategy. The API server refuses rollingUpdate beside another type. */}}
{{- define "fairlead.strategy" }}
  {{- $strategy := or . dict }}
  {{- toYaml (ternary $strategy (pick $strategy "type") (eq (or $strategy.type "RollingUpdate") "RollingUpdate")) }}
{{- end }}

{{- /* fairlead.image takes $, and prints the fields of a container that name Fairlead's image. */}}
{{- define "fairlead.image" }}
{{- with .Values.image -}}
image: {{ print .repository ":" (or .tag $.Chart.AppVersion) (and .digest (print "@" .digest)) | quote }}
imagePullPolicy: {{ .pullPolicy }}
{{- end }}
{{- end }}
