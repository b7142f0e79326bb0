---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    controller-gen.kubebuilder.io/version: v0.23.0
  name: speakers.fairlead.io
spec:
  group: fairlead.io
  names:
    kind: Speaker
    listKind: SpeakerList
    plural: speakers
    singular: speaker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.links[*].name
      name: Links
      type: string
    - jsonPath: .status.announcedCount
      name: Announced
      type: integer
    - jsonPath: .status.sessions
      name: Sessions
      type: string
    - jsonPath: .status.warnings[0].reason
      name: Warning
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: |-
          Speaker is what the speaker of one node reports: its links, what it answers for, its BGP sessions, and what is
          wrong. It has the node's name. Fairlead writes it; there is nothing to configure here.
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
          status:
            description: Status is the speaker's report.
            properties:
              announcedCount:
                description: AnnouncedCount is the number of addresses that the node
                  owns on layer 2.
                format: int32
                type: integer
              conflicts:
                description: Conflicts are Service addresses for which a host outside
                  the cluster answers.
                items:
                  description: Conflict is a Service address for which a host outside
                    the cluster answers.
                  properties:
                    address:
                      description: Address is the Service address.
                      type: string
                    link:
                      description: Link is the interface on which the other host was
                        heard.
                      type: string
                    mac:
                      description: MAC is the other host's hardware address.
                      type: string
                  required:
                  - address
                  - link
                  - mac
                  type: object
                type: array
              controlPlanes:
                description: |-
                  ControlPlanes are the addresses that fairlead control-plane holds, if the node has a member, or if no member's
                  node has a speaker.
                items:
                  description: ControlPlane is an address of the API server, as one
                    of the members of fairlead control-plane sees it.
                  properties:
                    address:
                      description: Address is never given to a Service.
                      type: string
                    holder:
                      description: Holder is the member that answers for the address.
                        It is empty if none is known to.
                      type: string
                    members:
                      description: Members are the machines that may hold it.
                      items:
                        description: ControlPlaneMember is a machine that may hold
                          the API server's address.
                        properties:
                          address:
                            description: Address is the machine's own.
                            type: string
                          name:
                            description: Name is usually that of its Node.
                            type: string
                          running:
                            description: Running is false while the member's process
                              is not heard.
                            type: boolean
                          server:
                            description: 'Server is the health of its API server:
                              Ready, Alive, Unready, Down or Unknown.'
                            type: string
                        required:
                        - address
                        - name
                        - running
                        - server
                        type: object
                      type: array
                    problems:
                      description: Problems are those of the member on the speaker's
                        own node.
                      items:
                        description: Note is something that is wrong, and its fix.
                        properties:
                          fix:
                            description: Fix says what would fix it.
                            type: string
                          message:
                            description: Message says what was seen.
                            type: string
                          reason:
                            description: Reason is a stable, CamelCase name for the
                              kind of trouble.
                            type: string
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                  required:
                  - address
                  - members
                  type: object
                type: array
              deadNodes:
                description: DeadNodes have stopped answering on the wire. Only the
                  two speakers that follow a node in the ring list it.
                items:
                  type: string
                type: array
              defaultLoadBalancer:
                description: DefaultLoadBalancer is true if the speaker runs with
                  --default-lb.
                type: boolean
              dhcpLeases:
                description: DHCPLeases are the leases that the speaker gets and renews.
                items:
                  description: |-
                    DHCPLease is a lease that a Service has or waits for. The controller asks for one in the ConfigMap fairlead-state,
                    and a speaker gets it and reports it in its Speaker. Its times keep their nanoseconds, since they order reports.
                  properties:
                    address:
                      description: Address is unset before the server has granted
                        one, and after the lease has ended.
                      type: string
                    created:
                      description: Created tells it from an earlier lease with the
                        same MAC.
                      type: string
                    expires:
                      description: Expires is when it ends, unless it is renewed.
                      type: string
                    former:
                      description: Former is an address that is leased no longer,
                        and that a Service still holds.
                      type: string
                    granted:
                      description: Granted is when that was.
                      type: string
                    hardwareID:
                      description: HardwareID is true if its client identifier is
                        01 and the MAC, and false if it is that of RFC 4361.
                      type: boolean
                    hostName:
                      description: HostName is the name that the server is told.
                      type: string
                    mac:
                      description: MAC is the hardware address by which the server
                        knows it.
                      type: string
                    namespace:
                      description: Namespace is that of the Service.
                      type: string
                    node:
                      description: Node is the node that last heard from a server
                        about it.
                      type: string
                    pin:
                      description: Pin is the only address that will do, if the Service
                        asks for one.
                      type: string
                    pool:
                      description: Pool is the pool whose limit it counts against.
                      type: string
                    problem:
                      description: Problem says why there is no Address, or why it
                        may be lost.
                      properties:
                        fix:
                          description: Fix says what would fix it.
                          type: string
                        message:
                          description: Message says what was seen.
                          type: string
                        reason:
                          description: Reason is a stable, CamelCase name for the
                            kind of trouble.
                          type: string
                      required:
                      - message
                      - reason
                      type: object
                    renews:
                      description: Renews is when the server has asked for it to be
                        renewed.
                      type: string
                    revision:
                      description: Revision counts the changes since Granted. Together
                        the two say which of several reports is the latest.
                      type: integer
                    server:
                      description: Server is the DHCP server that last granted or
                        renewed it.
                      type: string
                    service:
                      description: Service names the Service for which it was asked
                        for. Others may share its address.
                      type: string
                  required:
                  - created
                  - mac
                  - namespace
                  - pool
                  - service
                  type: object
                type: array
              dhcpSearches:
                description: DHCPSearches say whether the subnets of auto entries
                  have a DHCP server, until the controller knows of one.
                items:
                  description: DHCPSearch says whether a DHCP server answers in the
                    subnet of a pool's auto entry.
                  properties:
                    server:
                      description: Server is the one that answered, if any did.
                      type: string
                    subnet:
                      description: Subnet is where the speaker has asked.
                      type: string
                  required:
                  - subnet
                  type: object
                type: array
              faults:
                description: Faults name the nodes, this one or others, that the speaker
                  has found to be up but not serving.
                items:
                  description: Fault says that a node is up, but does not serve its
                    addresses.
                  properties:
                    addresses:
                      description: Addresses, if there are any, are the only ones
                        that it does not serve.
                      items:
                        type: string
                      type: array
                    family:
                      description: Family, if it is IPv4 or IPv6, is the only one
                        that it does not serve.
                      type: string
                    fix:
                      description: Fix says what would fix it.
                      type: string
                    message:
                      description: Message says what was seen.
                      type: string
                    node:
                      description: Node has the fault.
                      type: string
                    reason:
                      description: Reason is a stable, CamelCase name for the kind
                        of trouble.
                      type: string
                  required:
                  - message
                  - node
                  - reason
                  type: object
                type: array
              handOver:
                description: HandOver says whether connections survive when an address
                  moves to the node.
                properties:
                  connections:
                    description: |-
                      Connections counts the clients' connections that still pass through the node, to addresses that it no longer
                      announces. It is absent from the loss of an address until they are counted, and without NET_ADMIN.
                    format: int32
                    type: integer
                  enabled:
                    description: Enabled is true if test packets show that connections
                      survive when an address moves to the node.
                    type: boolean
                  inProgress:
                    description: InProgress lists the nodes to which packets of older
                      connections were passed in the last seconds.
                    items:
                      description: HandOver says that a node passes the packets of
                        older connections on to the node that its addresses came from.
                      properties:
                        addresses:
                          description: Addresses lists the lowest 64 of them.
                          items:
                            type: string
                          type: array
                        count:
                          description: Count is the number of addresses.
                          format: int32
                          type: integer
                        from:
                          description: From is the node that had the addresses before.
                          type: string
                      required:
                      - addresses
                      - count
                      - from
                      type: object
                    type: array
                  "off":
                    description: Off says why they do not.
                    properties:
                      fix:
                        description: Fix says what would fix it.
                        type: string
                      message:
                        description: Message says what was seen.
                        type: string
                      reason:
                        description: Reason is a stable, CamelCase name for the kind
                          of trouble.
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  unreached:
                    description: Unreached names the nodes with a running speaker
                      that do not answer this one's test packets.
                    items:
                      type: string
                    type: array
                required:
                - enabled
                type: object
              ignoresExcludeLabel:
                description: IgnoresExcludeLabel is true if the speaker runs with
                  --ignore-exclude-lb.
                type: boolean
              kubeProxyHealthy:
                description: KubeProxyHealthy is true if kube-proxy passes its health
                  check on the node.
                type: boolean
              links:
                description: Links are the node's interfaces on which it can answer
                  ARP and NDP.
                items:
                  description: Link is one network interface of a node.
                  properties:
                    addresses:
                      description: Addresses are the interface's own addresses, with
                        their prefix lengths.
                      items:
                        type: string
                      type: array
                    announced:
                      description: |-
                        Announced lists the lowest 64 of the Service addresses that the node owns on this interface.
                        ServiceL2Status objects list them all.
                      items:
                        type: string
                      type: array
                    default:
                      description: Default is true if a default route leaves through
                        the interface.
                      type: boolean
                    deprecatedAddresses:
                      description: DeprecatedAddresses are those of its IPv6 addresses
                        whose preferred lifetime is over.
                      items:
                        type: string
                      type: array
                    gateways:
                      description: Gateways are the routers that the node reaches
                        through the interface.
                      items:
                        type: string
                      type: array
                    isolated:
                      description: Isolated is true while the interface has carrier,
                        and hears neither a node nor a gateway.
                      type: boolean
                    mac:
                      description: MAC is the interface's hardware address.
                      type: string
                    name:
                      description: Name is the interface's name.
                      type: string
                    noCarrier:
                      description: NoCarrier is true while the interface has no carrier.
                      type: boolean
                    portMACs:
                      description: 'PortMACs are the other hardware addresses that
                        its frames can carry: those of a bond''s ports.'
                      items:
                        type: string
                      type: array
                  required:
                  - mac
                  - name
                  type: object
                type: array
              loadBalancerClass:
                description: LoadBalancerClass is the speaker's --lb-class.
                type: string
              peers:
                description: Peers are the node's BGP sessions.
                items:
                  description: Peer is the state of one BGP session.
                  properties:
                    address:
                      description: Address is the router's address. It is empty while
                        an unnumbered peer has not been found.
                      type: string
                    bfd:
                      description: |-
                        BFD is the state of the BFD session: Up, Init, Down or AdminDown, or Unavailable if it could not start. It is
                        empty if the peer has no BFD profile.
                      type: string
                    bfdMessage:
                      description: BFDMessage says why BFD is not up, or which of
                        the profile's settings are not in use.
                      type: string
                    families:
                      description: |-
                        Families are those whose routes the session carries now: IPv4, IPv6 or both. It is empty unless the session is
                        established.
                      items:
                        type: string
                      type: array
                    lastError:
                      description: LastError says why the session last failed, and
                        what to check.
                      type: string
                    message:
                      description: Message says which settings of the BGPPeer an established
                        session does not meet, and how to fix that.
                      type: string
                    name:
                      description: Name is the BGPPeer's name.
                      type: string
                    prefixesSent:
                      description: PrefixesSent is the number of prefixes that the
                        session carries.
                      format: int32
                      type: integer
                    problems:
                      description: |-
                        Problems are what is wrong now, each with its own fix: the parts of lastError while the session is down, and
                        otherwise of message and bfdMessage.
                      items:
                        description: Note is something that is wrong, and its fix.
                        properties:
                          fix:
                            description: Fix says what would fix it.
                            type: string
                          message:
                            description: Message says what was seen.
                            type: string
                          reason:
                            description: Reason is a stable, CamelCase name for the
                              kind of trouble.
                            type: string
                        required:
                        - message
                        - reason
                        type: object
                      type: array
                    since:
                      description: Since is when the session last came up or went
                        down.
                      format: date-time
                      type: string
                    state:
                      description: 'State is the session''s state, as RFC 4271 names
                        it: Idle, Connect, Active, OpenSent, OpenConfirm or Established.'
                      type: string
                  required:
                  - name
                  - state
                  type: object
                type: array
              sessions:
                description: Sessions counts established and configured BGP sessions,
                  as in "1/2".
                type: string
              version:
                description: Version is the version of Fairlead that the speaker runs.
                type: string
              warnings:
                description: Warnings say where this speaker works less well than
                  it could, and what would fix that.
                items:
                  description: Note is something that is wrong, and its fix.
                  properties:
                    fix:
                      description: Fix says what would fix it.
                      type: string
                    message:
                      description: Message says what was seen.
                      type: string
                    reason:
                      description: Reason is a stable, CamelCase name for the kind
                        of trouble.
                      type: string
                  required:
                  - message
                  - reason
                  type: object
                type: array
            type: object
        type: object
    served: true
    storage: true
    subresources: {}
