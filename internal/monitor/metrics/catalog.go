package metrics

// Group is the metrics that have one source.
type Group struct {
	Title   string
	Metrics []*Metric
}

var both, controller, speaker, bgp, bfd = Group{Title: "Both roles"}, Group{Title: "Controller"},
	Group{Title: "Speaker"}, Group{Title: "Speaker, for each BGP peer"}, Group{Title: "Speaker, for each peer with BFD"}

// Groups returns every metric, for the reference.
func Groups() []Group { return []Group{both, controller, speaker, bgp, bfd, controlPlane} }

func (g *Group) add(name string, kind Type, help string, labels ...string) *Metric {
	m := &Metric{Name: name, Type: kind, Help: help, Labels: labels}
	g.Metrics = append(g.Metrics, m)
	return m
}

// The metrics of both roles. Here and below, the names that begin with metallb_ are MetalLB's, with its types.
var (
	BuildInfo = both.add("fairlead_build_info", Gauge,
		"Always 1. The role is controller, speaker or control-plane. A controller has no node.",
		"role", "version", "node")
	APIReachable = both.add("fairlead_api_reachable", Gauge,
		"0 while the API server cannot be reached, or refuses the token.")
	QueueDepth = both.add("fairlead_queue_depth", Gauge,
		"Writes to the API server that wait their turn or a retry.", "queue")
	ConfigErrors = both.add("fairlead_config_errors", Gauge,
		"Errors in the configuration of the install namespace.")
	ConfigLoaded = both.add("metallb_k8s_client_config_loaded_bool", Gauge,
		"1 once the configuration has been read.")
	ConfigStale = both.add("metallb_k8s_client_config_stale_bool", Gauge,
		"1 while an error keeps some object from being in force as written.")
	Updates = both.add("metallb_k8s_client_updates_total", Counter,
		"Changes seen in the watched objects.")
	UpdateErrors = both.add("metallb_k8s_client_update_errors_total", Counter,
		"Requests to the API server that failed, lost races aside.")
)

// The controller's metrics.
var (
	Leader = controller.add("fairlead_controller_leader", Gauge,
		"1 in the replica that leads.")
	Services = controller.add("fairlead_services", Gauge,
		"Services, by the status and reason of their fairlead.io/Ready condition.", "ready", "reason")
	Addresses = controller.add("metallb_allocator_addresses_total", Gauge,
		"Addresses that the pool can give out, those in use included.", "pool")
	AddressesInUse = controller.add("metallb_allocator_addresses_in_use_total", Gauge,
		"Addresses of the pool that Services hold.", "pool")
	IPv4 = controller.add("metallb_allocator_ipv4_addresses_total", Gauge,
		"IPv4 addresses that the pool can give out.", "pool")
	IPv4InUse = controller.add("metallb_allocator_ipv4_addresses_in_use_total", Gauge,
		"IPv4 addresses of the pool that Services hold.", "pool")
	IPv6 = controller.add("metallb_allocator_ipv6_addresses_total", Gauge,
		"IPv6 addresses that the pool can give out, up to 2^63.", "pool")
	IPv6InUse = controller.add("metallb_allocator_ipv6_addresses_in_use_total", Gauge,
		"IPv6 addresses of the pool that Services hold.", "pool")
	PoolServices = controller.add("metallb_allocator_services_allocated_total", Gauge,
		"Services with an address from the pool.", "pool")
)

// The speaker's metrics.
var (
	Announced = speaker.add("metallb_speaker_announced", Gauge,
		"1 while the node announces the address. The protocol is layer2 or bgp.", "service", "protocol", "node", "ip")
	Requests = speaker.add("metallb_layer2_requests_received", Counter,
		"ARP and NDP requests that were this node's to answer.", "ip")
	Responses = speaker.add("metallb_layer2_responses_sent", Counter,
		"Answers sent to them.", "ip")
	Gratuitous = speaker.add("metallb_layer2_gratuitous_sent", Counter,
		"Gratuitous ARP frames and unsolicited neighbour advertisements sent.", "ip")
	Owned = speaker.add("fairlead_layer2_addresses", Gauge,
		"Addresses that the node owns on layer 2.")
	Failovers = speaker.add("fairlead_layer2_failovers_total", Counter,
		"Addresses that the node took over from another.", "reason")
	Outage = speaker.add("fairlead_layer2_failover_duration_seconds", Histogram,
		"For each address taken from a node that stopped answering probes, "+
			"the time from the first lost probe to the claim.")
	StandingIn = speaker.add("fairlead_layer2_standing_in", Gauge,
		"Addresses answered for on behalf of a node whose speaker is away.")
	Cordoned        = speaker.add("fairlead_node_cordoned", Gauge, "1 if the speaker's node is cordoned.")
	HandOverEnabled = speaker.add("fairlead_handover_enabled", Gauge,
		"1 if connections survive when an address moves to the node.")
	HandOvers = speaker.add("fairlead_handover_addresses", Gauge,
		"Addresses of the node whose older connections it passes on to the node that they came from.", "from")
	Conflicts = speaker.add("fairlead_layer2_conflicts", Gauge,
		"Service addresses for which a host outside the cluster answers.")
	Dropped = speaker.add("fairlead_layer2_frames_dropped_total", Counter,
		"Frames that came faster than the election could process them. Requests are answered regardless.")
	Warnings = speaker.add("fairlead_speaker_warning", Gauge,
		"1 for each reason among the warnings of the node's Speaker object.", "reason")
)

// MetalLB has the first two labels. The third keeps two BGPPeers with one address apart.
var peer = []string{"peer", "vrf", "bgppeer"}

// The metrics of a BGP session.
var (
	BGPUp = bgp.add("metallb_bgp_session_up", Gauge,
		"1 while the session is established.", peer...)
	BGPAnnounced = bgp.add("metallb_bgp_announced_prefixes_total", Gauge,
		"Prefixes that the session carries.", peer...)
	BGPPending = bgp.add("metallb_bgp_pending_prefixes_total", Gauge,
		"Prefixes that it should carry, whatever its state.", peer...)
	BGPUpdatesSent = bgp.add("metallb_bgp_updates_total", Counter,
		"UPDATE messages sent.", peer...)
	BGPUpdatesReceived = bgp.add("metallb_bgp_updates_total_received", Counter,
		"UPDATE messages received.", peer...)
	BGPOpensSent = bgp.add("metallb_bgp_opens_sent", Counter,
		"OPEN messages sent.", peer...)
	BGPOpensReceived = bgp.add("metallb_bgp_opens_received", Counter,
		"OPEN messages received.", peer...)
	BGPKeepalivesSent = bgp.add("metallb_bgp_keepalives_sent", Counter,
		"KEEPALIVE messages sent.", peer...)
	BGPKeepalivesReceived = bgp.add("metallb_bgp_keepalives_received", Counter,
		"KEEPALIVE messages received.", peer...)
	BGPNotificationsSent = bgp.add("metallb_bgp_notifications_sent", Counter,
		"NOTIFICATION messages sent, less the Cease with which the speaker ends a session.", peer...)
	BGPRefreshesSent = bgp.add("metallb_bgp_route_refresh_sent", Counter,
		"ROUTE-REFRESH messages sent.", peer...)
	BGPTotalSent = bgp.add("metallb_bgp_total_sent", Counter,
		"Messages of all types sent.", peer...)
	BGPTotalReceived = bgp.add("metallb_bgp_total_received", Counter,
		"Messages of all types received.", peer...)
	BGPDrops = bgp.add("fairlead_bgp_session_drops_total", Counter,
		"Times that the established session ended.", peer...)
)

// The metrics of a BFD session.
var (
	BFDUp = bfd.add("metallb_bfd_session_up", Gauge,
		"1 while the session is up.", peer...)
	BFDReceived = bfd.add("metallb_bfd_control_packet_input", Counter,
		"Control packets received and accepted.", peer...)
	BFDSent = bfd.add("metallb_bfd_control_packet_output", Counter,
		"Control packets sent.", peer...)
	BFDUps = bfd.add("metallb_bfd_session_up_events", Counter,
		"Times that the session came up.", peer...)
	BFDDowns = bfd.add("metallb_bfd_session_down_events", Counter,
		"Times that it left the Up state.", peer...)
	BFDRefused = bfd.add("fairlead_bfd_packets_refused_total", Counter,
		"Packets from the router that were malformed, authenticated or had too low a TTL.", peer...)
)
