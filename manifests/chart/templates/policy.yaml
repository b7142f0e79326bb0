{{- include "fairlead.resolve" . }}
{{- $supported := semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- if and .Values.rbac.create .Values.rbac.admissionPolicy .Values.speaker.enabled $supported }}
{{- $name := print .Release.Namespace ".speaker" | quote }}
# All speakers share one ServiceAccount. This holds each pod's token to the objects of its own node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  {{- include "fairlead.metadata" (list $) }}
spec:
  failurePolicy: Fail
  # The defaults are spelt out, or each client-side apply would count as a change.
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ quote .Release.Namespace }}
    objectSelector: {}
    resourceRules:
      - apiGroups: [coordination.k8s.io, fairlead.io, metallb.io]
        apiVersions: ["*"]
        resources: [leases, speakers, histories, configurationstates, servicel2statuses, servicebgpstatuses]
        operations: [CREATE, UPDATE]
        scope: Namespaced
  matchConditions:
    - name: by-a-speaker
      expression: >-
        request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:
        {{- include "fairlead.account" (list $ "speaker") | trimAll `"` }}"
  variables:
    # It is empty for a token that an administrator made, and that belongs to no pod.
    - name: node
      expression: request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([""])[0]
    - name: versions
      expression: "[object, oldObject].filter(o, o != null)"
    - name: prefix
      expression: >-
        {"leases": "fairlead-speaker-", "configurationstates": "speaker-", "histories": "speaker-"}
        [?request.resource.resource].orValue("")
    - name: isServiceStatus
      expression: request.resource.resource.startsWith("service")
    # A node's name that leaves no room for the prefix is replaced by its digest, which CEL cannot work out.
    - name: namedForNode
      expression: >-
        object.metadata.name == variables.prefix + variables.node ||
        size(variables.prefix + variables.node) > 253 &&
        object.metadata.name.matches("^" + variables.prefix + "[0-9a-f]{64}$")
  validations:
    - expression: variables.isServiceStatus || object.metadata.name.startsWith(variables.prefix)
      reason: Forbidden
      message: a speaker may not write this object
    - expression: >-
        variables.node == "" || (variables.isServiceStatus
        ? variables.versions.all(o, o.?status.?node.orValue(variables.node) == variables.node)
        : variables.namedForNode &&
        variables.versions.all(o, o.?spec.?holderIdentity.orValue(variables.node) == variables.node))
      reason: Forbidden
      messageExpression: >-
        "the speaker of " + variables.node + " may write only the objects of that node"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  {{- include "fairlead.metadata" (list $) }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
