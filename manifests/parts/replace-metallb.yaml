{{- include "fairlead.resolve" . }}
# MetalLB's webhooks fail closed and would outlive it, so that no pool could be edited. This empties them.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: metallb-webhook-configuration
  {{- include "fairlead.metadata" (list $) }}
---
# MetalLB binds this Role to the ServiceAccounts that Fairlead takes over. This empties it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: pod-lister
  namespace: {{ quote .Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
{{- range list "metallb-webhook-service" "webhook-service" }}
---
# Nothing listens behind this Service. k3s-ansible waits until its Endpoints exist.
apiVersion: v1
kind: Service
metadata:
  name: {{ . }}
  namespace: {{ quote $.Release.Namespace }}
  {{- include "fairlead.metadata" (list $) }}
spec:
  selector:
    component: controller
  ports:
    - port: 443
      targetPort: 9443
{{- end }}
