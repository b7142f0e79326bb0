{{- $kinds := dict "IPAddressPool" "ipaddresspools" "L2Advertisement" "l2advertisements" "BGPPeer" "bgppeers" "ConfigurationState" "configurationstates" }}
{{- range $kind, $plural := $kinds }}
{{- $versions := ternary (list "v1beta1" "v1beta2") (list "v1beta1") (eq $kind "BGPPeer") }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ $plural }}.metallb.io
spec:
  group: metallb.io
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: {{ $plural }}}
  {{- if eq $kind "BGPPeer" }}
  conversion:
    strategy: Webhook
    webhook:
      conversionReviewVersions: [v1beta1]
      clientConfig:
        service: {name: metallb-webhook-service, namespace: metallb-system, path: /convert}
  {{- end }}
  versions:
    {{- range $versions }}
    - name: {{ . }}
      served: true
      storage: {{ eq . (last $versions) }}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
    {{- end }}
{{- end }}
