---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: bgppeers.metallb.io
spec:
  conversion:
    strategy: None
  group: metallb.io
  names:
    kind: BGPPeer
    listKind: BGPPeerList
    plural: bgppeers
    singular: bgppeer
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is a router with which nodes hold BGP sessions. Nodes dial out; they listen on no port. Versions v1beta1 and
          v1beta2 have the same fields.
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
            description: Spec describes the router and the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile with which the session
                  is watched.
                type: string
              connectTime:
                description: ConnectTime is the longest gap between attempts to connect,
                  from 1s, the default, to 65535s.
                type: string
              disableMP:
                default: false
                description: DisableMP is accepted and has no effect.
                type: boolean
              dualStackAddressFamily:
                default: false
                description: DualStackAddressFamily has the session carry IPv4 and
                  IPv6 routes, not only those of its own family.
                type: boolean
              dynamicASN:
                description: 'DynamicASN stands in for peerASN: "internal" accepts
                  only the nodes'' own AS number, and "external" any other.'
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop allows a router in another AS to be more
                  than one hop away.
                type: boolean
              enableGracefulRestart:
                description: |-
                  EnableGracefulRestart asks the router to keep a node's routes for 120 s whenever its speaker stops.
                  Without it, the router does so in an upgrade, and for 9 s after a crash.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is how long either side waits in silence before it ends the session, such as "90s": at least 3s.
                  If it is unset, it is three times keepaliveTime; with neither, 15s, or 90s if the router refuses that. Alone,
                  0s turns keepalives off.
                type: string
              interface:
                description: |-
                  Interface names a point-to-point link whose other end is the router, for unnumbered peering over IPv6 link-local
                  addresses. Beside a link-local peerAddress, it names that address's link.
                type: string
              keepaliveTime:
                description: |-
                  KeepaliveTime is the gap between keepalives, such as "30s". If it is unset, it is a third of holdTime;
                  with neither, 1s.
                type: string
              localASN:
                description: LocalASN is shown to this router in place of myASN.
                format: int64
                type: integer
              myASN:
                description: MyASN is the nodes' AS number, from 1 to 4294967295.
                format: int64
                type: integer
              nodeSelectors:
                description: NodeSelectors has only nodes whose labels match any one
                  selector open the session.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              password:
                description: Password signs the session with TCP MD5. Set this or
                  passwordSecret.
                type: string
              passwordSecret:
                description: PasswordSecret names a Secret whose key "password" signs
                  the session. No session opens while it is missing.
                properties:
                  name:
                    description: Name is the Secret's name.
                    type: string
                  namespace:
                    description: 'Namespace has no effect: the Secret is looked up
                      in Fairlead''s own namespace.'
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              peerASN:
                description: PeerASN is the router's AS number. Set this or dynamicASN.
                format: int64
                type: integer
              peerAddress:
                description: |-
                  PeerAddress is the router's IP address. Set this or interface. A link-local address needs its link, as in
                  fe80::2%eth0.
                type: string
              peerPort:
                default: 179
                description: PeerPort is the router's TCP port.
                format: int64
                type: integer
              routerID:
                description: |-
                  RouterID is the BGP identifier that the node gives, written as an IPv4 address. If it is unset, each node derives
                  its own.
                type: string
              sourceAddress:
                description: SourceAddress is the node's address to dial from. If
                  it is unset, the kernel chooses.
                type: string
              vrf:
                description: VRF names the node's VRF device to dial from.
                type: string
            required:
            - myASN
            type: object
          status:
            description: Status says whether the peer's settings are in force. Speaker
              objects show the state of its sessions.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready. It is True if the object is in force as written, with any warnings in its message, and
                  False if the message names a mistake to fix.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: false
    subresources:
      status: {}
  - additionalPrinterColumns:
    - jsonPath: .spec.peerAddress
      name: Address
      type: string
    - jsonPath: .spec.peerASN
      name: ASN
      type: string
    - jsonPath: .spec.bfdProfile
      name: BFD Profile
      type: string
    - jsonPath: .spec.ebgpMultiHop
      name: Multi Hops
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    name: v1beta2
    schema:
      openAPIV3Schema:
        description: |-
          BGPPeer is a router with which nodes hold BGP sessions. Nodes dial out; they listen on no port. Versions v1beta1 and
          v1beta2 have the same fields.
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
            description: Spec describes the router and the session.
            properties:
              bfdProfile:
                description: BFDProfile names the BFDProfile with which the session
                  is watched.
                type: string
              connectTime:
                description: ConnectTime is the longest gap between attempts to connect,
                  from 1s, the default, to 65535s.
                type: string
              disableMP:
                default: false
                description: DisableMP is accepted and has no effect.
                type: boolean
              dualStackAddressFamily:
                default: false
                description: DualStackAddressFamily has the session carry IPv4 and
                  IPv6 routes, not only those of its own family.
                type: boolean
              dynamicASN:
                description: 'DynamicASN stands in for peerASN: "internal" accepts
                  only the nodes'' own AS number, and "external" any other.'
                type: string
              ebgpMultiHop:
                description: EBGPMultiHop allows a router in another AS to be more
                  than one hop away.
                type: boolean
              enableGracefulRestart:
                description: |-
                  EnableGracefulRestart asks the router to keep a node's routes for 120 s whenever its speaker stops.
                  Without it, the router does so in an upgrade, and for 9 s after a crash.
                type: boolean
              holdTime:
                description: |-
                  HoldTime is how long either side waits in silence before it ends the session, such as "90s": at least 3s.
                  If it is unset, it is three times keepaliveTime; with neither, 15s, or 90s if the router refuses that. Alone,
                  0s turns keepalives off.
                type: string
              interface:
                description: |-
                  Interface names a point-to-point link whose other end is the router, for unnumbered peering over IPv6 link-local
                  addresses. Beside a link-local peerAddress, it names that address's link.
                type: string
              keepaliveTime:
                description: |-
                  KeepaliveTime is the gap between keepalives, such as "30s". If it is unset, it is a third of holdTime;
                  with neither, 1s.
                type: string
              localASN:
                description: LocalASN is shown to this router in place of myASN.
                format: int64
                type: integer
              myASN:
                description: MyASN is the nodes' AS number, from 1 to 4294967295.
                format: int64
                type: integer
              nodeSelectors:
                description: NodeSelectors has only nodes whose labels match any one
                  selector open the session.
                items:
                  description: |-
                    A label selector is a label query over a set of resources. The result of matchLabels and
                    matchExpressions are ANDed. An empty label selector matches all objects. A null
                    label selector matches no objects.
                  properties:
                    matchExpressions:
                      description: matchExpressions is a list of label selector requirements.
                        The requirements are ANDed.
                      items:
                        description: |-
                          A label selector requirement is a selector that contains values, a key, and an operator that
                          relates the key and values.
                        properties:
                          key:
                            description: key is the label key that the selector applies
                              to.
                            type: string
                          operator:
                            description: |-
                              operator represents a key's relationship to a set of values.
                              Valid operators are In, NotIn, Exists and DoesNotExist.
                            type: string
                          values:
                            description: |-
                              values is an array of string values. If the operator is In or NotIn,
                              the values array must be non-empty. If the operator is Exists or DoesNotExist,
                              the values array must be empty. This array is replaced during a strategic
                              merge patch.
                            items:
                              type: string
                            type: array
                            x-kubernetes-list-type: atomic
                        required:
                        - key
                        - operator
                        type: object
                      type: array
                      x-kubernetes-list-type: atomic
                    matchLabels:
                      additionalProperties:
                        type: string
                      description: |-
                        matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels
                        map is equivalent to an element of matchExpressions, whose key field is "key", the
                        operator is "In", and the values array contains only "value". The requirements are ANDed.
                      type: object
                  type: object
                  x-kubernetes-map-type: atomic
                type: array
              password:
                description: Password signs the session with TCP MD5. Set this or
                  passwordSecret.
                type: string
              passwordSecret:
                description: PasswordSecret names a Secret whose key "password" signs
                  the session. No session opens while it is missing.
                properties:
                  name:
                    description: Name is the Secret's name.
                    type: string
                  namespace:
                    description: 'Namespace has no effect: the Secret is looked up
                      in Fairlead''s own namespace.'
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              peerASN:
                description: PeerASN is the router's AS number. Set this or dynamicASN.
                format: int64
                type: integer
              peerAddress:
                description: |-
                  PeerAddress is the router's IP address. Set this or interface. A link-local address needs its link, as in
                  fe80::2%eth0.
                type: string
              peerPort:
                default: 179
                description: PeerPort is the router's TCP port.
                format: int64
                type: integer
              routerID:
                description: |-
                  RouterID is the BGP identifier that the node gives, written as an IPv4 address. If it is unset, each node derives
                  its own.
                type: string
              sourceAddress:
                description: SourceAddress is the node's address to dial from. If
                  it is unset, the kernel chooses.
                type: string
              vrf:
                description: VRF names the node's VRF device to dial from.
                type: string
            required:
            - myASN
            type: object
          status:
            description: Status says whether the peer's settings are in force. Speaker
              objects show the state of its sessions.
            properties:
              conditions:
                description: |-
                  Conditions holds Ready. It is True if the object is in force as written, with any warnings in its message, and
                  False if the message names a mistake to fix.
                items:
                  description: Condition contains details for one aspect of the current
                    state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: |-
                        lastTransitionTime is the last time the condition transitioned from one status to another.
                        This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: |-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      maxLength: 32768
                      type: string
                    observedGeneration:
                      description: |-
                        observedGeneration represents the .metadata.generation that the condition was set based upon.
                        For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date
                        with respect to the current state of the instance.
                      format: int64
                      minimum: 0
                      type: integer
                    reason:
                      description: |-
                        reason contains a programmatic identifier indicating the reason for the condition's last transition.
                        Producers of specific condition types may define expected values and meanings for this field,
                        and whether the values are considered a guaranteed API.
                        The value should be a CamelCase string.
                        This field may not be empty.
                      maxLength: 1024
                      minLength: 1
                      pattern: ^[A-Za-z]([A-Za-z0-9_,:]*[A-Za-z0-9_])?$
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      maxLength: 316
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
