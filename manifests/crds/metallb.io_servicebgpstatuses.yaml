---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: servicebgpstatuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceBGPStatus
    listKind: ServiceBGPStatusList
    plural: servicebgpstatuses
    singular: servicebgpstatus
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Node
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      type: string
    - jsonPath: .status.peers
      name: Peers
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          ServiceBGPStatus says that a node advertises a Service by BGP. Fairlead writes it; there is nothing to configure
          here.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          kind:
            description: |-
              Kind is a string value representing the REST resource this object represents.
              Servers may infer this from the endpoint the client submits requests to.
              Cannot be updated.
              In CamelCase.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds
            type: string
          metadata:
            type: object
          spec:
            description: Spec is empty.
            type: object
          status:
            description: Status is the node's report.
            properties:
              node:
                description: Node is the node that announces the Service.
                type: string
              peers:
                description: Peers names, in order, the BGPPeers that are to hear
                  of the Service, whatever the state of their sessions.
                items:
                  type: string
                type: array
              serviceName:
                description: ServiceName is the Service's name.
                type: string
              serviceNamespace:
                description: ServiceNamespace is the Service's namespace.
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
