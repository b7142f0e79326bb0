---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: histories.fairlead.io
spec:
  group: fairlead.io
  names:
    kind: History
    listKind: HistoryList
    plural: histories
    singular: history
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .node
      name: Node
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          History is what one writer has seen happen to Services: the controller, or the speaker of one node. It outlasts
          that node. fairlead history merges and prints them all; there is nothing to configure here.
        properties:
          apiVersion:
            description: |-
              APIVersion defines the versioned schema of this representation of an object.
              Servers should convert recognized schemas to the latest internal value, and
              may reject unrecognized values.
              More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#resources
            type: string
          entries:
            description: Entries has the oldest first.
            items:
              description: HistoryEntry is one thing that happened to a Service.
              properties:
                addresses:
                  description: Addresses are those concerned.
                  items:
                    type: string
                  type: array
                darkMilliseconds:
                  description: DarkMilliseconds is how long clients could not reach
                    the Service. It is absent if the end was not seen.
                  format: int64
                  type: integer
                from:
                  description: From is the node that a move left, or the addresses
                    before a change.
                  type: string
                kind:
                  description: Kind is Move, Outage or AddressChange.
                  type: string
                message:
                  description: Message words the cause.
                  type: string
                ongoing:
                  description: Ongoing is true for an outage that had not ended when
                    it was written.
                  type: boolean
                reason:
                  description: Reason is a stable, CamelCase name for the cause.
                  type: string
                service:
                  description: Service is the Service's namespace and name, with a
                    slash between them.
                  type: string
                time:
                  description: Time is when it began, by the writer's clock.
                  format: date-time
                  type: string
                to:
                  description: To is the node that a move reached, or the addresses
                    after a change.
                  type: string
              required:
              - kind
              - message
              - reason
              - service
              - time
              type: object
            type: array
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
          node:
            description: Node is the speaker's node, or empty for the controller.
            type: string
        type: object
    served: true
    storage: true
    subresources: {}
