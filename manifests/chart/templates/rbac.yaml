{{- include "fairlead.resolve" . }}
{{- /* The names are MetalLB's, so that an apply over it takes away the permissions that Fairlead does not need. */}}
{{- /*
helm uninstall deletes everything at once. It leaves the controller's account and its cluster-wide permissions, with
which the stopping controller takes Ready off the Services. A hook would hang where no pod can start.
*/}}
{{- $keep := ternary (dict "helm.sh/resource-policy" "keep") dict (eq .Release.Service "Helm") }}
{{- range $name, $role := pick .Values "controller" "speaker" }}
{{- if and $role.enabled $role.serviceAccount.create }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "fairlead.account" (list $ $name) }}
  namespace: {{ quote $.Release.Namespace }}
  {{- $annotations := merge dict $role.serviceAccount.annotations (ternary $keep dict (eq $name "controller")) }}
  {{- include "fairlead.metadata" (list $ (dict "annotations" $annotations)) }}
{{- end }}
{{- end }}
{{- if and .Values.rbac.create .Values.controller.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}:controller
  {{- include "fairlead.metadata" (list $ (dict "annotations" $keep)) }}
rules:
  - apiGroups: [""]
    resources: [services, nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [services/status]
    verbs: [patch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To tell an object that a user deleted from one that went with its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - ipaddresspools.metallb.io
      - l2advertisements.metallb.io
      - bgpadvertisements.metallb.io
      - bgppeers.metallb.io
      - bfdprofiles.metallb.io
      - communities.metallb.io
    verbs: [get]
  # In every namespace, to say so when configuration is in the wrong one.
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, bgpadvertisements, bgppeers, bfdprofiles, communities]
    verbs: [list, watch]
  - apiGroups: [metallb.io]
    resources:
      - ipaddresspools/status
      - l2advertisements/status
      - bgpadvertisements/status
      - bgppeers/status
      - bfdprofiles/status
      - communities/status
    verbs: [patch]
  # To report pools of the old kind.
  - apiGroups: [metallb.io]
    resources: [addresspools]
    verbs: [list]
  {{- if .Values.metrics.secure }}
  # To check the token of whoever asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:controller
  {{- include "fairlead.metadata" (list $ (dict "annotations" $keep)) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}:controller
subjects:
  - kind: ServiceAccount
    name: {{ include "fairlead.account" (list $ "controller") }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
rules:
  # Configuration, and BGP passwords.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fairlead-state]
    verbs: [create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [fairlead-controller]
    verbs: [get, update]
  # To tell, as it stops, whether another pod will follow.
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [controller]
    verbs: [get]
  # Patch, to clear the sessions from the report of a speaker that has gone.
  - apiGroups: [fairlead.io]
    resources: [speakers]
    verbs: [list, watch, patch]
  # Delete, to bound the histories of nodes that have left the cluster.
  - apiGroups: [fairlead.io]
    resources: [histories]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicebgpstatuses]
    verbs: [list, watch, delete]
  - apiGroups: [metallb.io]
    resources: [configurationstates]
    resourceNames: [controller]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: controller
subjects:
  - kind: ServiceAccount
    name: {{ include "fairlead.account" (list $ "controller") }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- if and .Values.rbac.create .Values.speaker.enabled }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}:speaker
  {{- include "fairlead.metadata" (list $) }}
rules:
  - apiGroups: [""]
    resources: [services, nodes]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # To tell an object that a user deleted from one that went with its CRD.
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames:
      - ipaddresspools.metallb.io
      - l2advertisements.metallb.io
      - bgpadvertisements.metallb.io
      - bgppeers.metallb.io
      - bfdprofiles.metallb.io
      - communities.metallb.io
    verbs: [get]
  {{- if .Values.metrics.secure }}
  # To check the token of whoever asks for metrics.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:speaker
  {{- include "fairlead.metadata" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}:speaker
subjects:
  - kind: ServiceAccount
    name: {{ include "fairlead.account" (list $ "speaker") }}
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
rules:
  # Configuration, and BGP passwords.
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, bgpadvertisements, bgppeers, bfdprofiles, communities]
    verbs: [list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch]
  - apiGroups: [fairlead.io]
    resources: [speakers]
    verbs: [list, watch, create, patch]
  - apiGroups: [fairlead.io]
    resources: [histories]
    verbs: [list, create, patch]
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicebgpstatuses]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [metallb.io]
    resources: [configurationstates]
    verbs: [list, watch, create, patch]
  # A stopping speaker removes its nftables tables if this has gone.
  - apiGroups: [apps]
    resources: [daemonsets]
    resourceNames: [speaker]
    verbs: [get]
  # Its own, to tell an upgrade from its node's shutdown. A pod's name cannot be known here.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: speaker
subjects:
  - kind: ServiceAccount
    name: {{ include "fairlead.account" (list $ "speaker") }}
    namespace: {{ quote .Release.Namespace }}
{{- end }}
{{- if and .Values.rbac.create .Values.metrics.secure }}
---
# Bind this to the ServiceAccount that scrapes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}:metrics-reader
  {{- include "fairlead.metadata" (list $) }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
