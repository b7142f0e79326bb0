---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: servicel2statuses.metallb.io
spec:
  group: metallb.io
  names:
    kind: ServiceL2Status
    listKind: ServiceL2StatusList
    plural: servicel2statuses
    singular: servicel2status
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.node
      name: Allocated Node
      type: string
    - jsonPath: .status.serviceName
      name: Service Name
      type: string
    - jsonPath: .status.serviceNamespace
      name: Service Namespace
      type: string
    - jsonPath: .status.addresses
      name: Addresses
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          ServiceL2Status says that a node answers ARP or NDP for a Service. Fairlead writes it; there is nothing to
          configure here.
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
              addresses:
                description: Addresses are those of the Service's addresses that the
                  node owns.
                items:
                  type: string
                type: array
              interfaces:
                description: Interfaces are those on which the node answers.
                items:
                  description: Interface is a network interface of a node.
                  properties:
                    name:
                      description: Name is the interface's name.
                      type: string
                  type: object
                type: array
              node:
                description: Node is the node that announces the Service.
                type: string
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
