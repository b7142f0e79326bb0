# The names are MetalLB's, so that an apply over it takes away the permissions that Fairlead does not need.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}:controller
  labels:
    app.kubernetes.io/name: fairlead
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
    verbs: [create, patch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, bgpadvertisements, bgppeers, bfdprofiles, communities]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:controller
  labels:
    app.kubernetes.io/name: fairlead
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}:controller
subjects:
  - kind: ServiceAccount
    name: controller
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [fairlead-state]
    verbs: [get, update, patch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools/status, l2advertisements/status, bgpadvertisements/status, bgppeers/status, bfdprofiles/status, communities/status]
    verbs: [patch]
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicebgpstatuses]
    verbs: [list, watch, delete]
  - apiGroups: [fairlead.io]
    resources: [speakers]
    verbs: [list, watch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: controller
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: controller
subjects:
  - kind: ServiceAccount
    name: controller
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}:speaker
  labels:
    app.kubernetes.io/name: fairlead
rules:
  - apiGroups: [""]
    resources: [services, nodes, namespaces]
    verbs: [list, watch]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Namespace }}:speaker
  labels:
    app.kubernetes.io/name: fairlead
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Namespace }}:speaker
subjects:
  - kind: ServiceAccount
    name: speaker
    namespace: {{ quote .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
rules:
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [list, watch]
  - apiGroups: [metallb.io]
    resources: [ipaddresspools, l2advertisements, bgpadvertisements, bgppeers, bfdprofiles, communities]
    verbs: [list, watch]
  - apiGroups: [metallb.io]
    resources: [servicel2statuses, servicebgpstatuses]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [fairlead.io]
    resources: [speakers]
    verbs: [list, watch, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: speaker
  namespace: {{ quote .Release.Namespace }}
  labels:
    app.kubernetes.io/name: fairlead
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: speaker
subjects:
  - kind: ServiceAccount
    name: speaker
    namespace: {{ quote .Release.Namespace }}
