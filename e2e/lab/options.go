package lab

// Option changes what New starts.
type Option func(*options)

type options struct {
	nodes                                                     int
	stack                                                     stack
	build                                                     Build
	namespace                                                 string
	speakerFlags                                              []string
	noKubeProxy, noInstall, noRoles, secondLAN, expectDenials bool
	alone, noAudit, noCluster                                 bool
}

// Nodes sets the number of nodes, which may be 0.
func Nodes(count int) Option { return func(o *options) { o.nodes = count } }

// NoKubeProxy makes a cheaper lab, in which addresses are answered for but carry no traffic.
func NoKubeProxy() Option { return func(o *options) { o.noKubeProxy = true } }

// NoCluster makes the cheapest lab: a LAN whose nodes are only machines, with no Kubernetes at all.
func NoCluster() Option { return func(o *options) { o.noCluster, o.noInstall = true, true } }

// NoInstall leaves the cluster empty.
func NoInstall() Option { return func(o *options) { o.noInstall = true } }

// NoRoles installs Fairlead, but starts neither the controller nor a speaker.
func NoRoles() Option { return func(o *options) { o.noRoles = true } }

// SecondLAN gives the nodes, the gateway and the client an eth1 on 10.77.1.0/24 and fd77:1::/64.
func SecondLAN() Option { return func(o *options) { o.secondLAN = true } }

// SpeakerFlags adds flags to every speaker.
func SpeakerFlags(flags ...string) Option {
	return func(o *options) { o.speakerFlags = append(o.speakerFlags, flags...) }
}

// InstalledIn has the roles run in another namespace, which the story must install them in: it implies NoInstall.
func InstalledIn(namespace string) Option {
	return func(o *options) { o.namespace, o.noInstall = namespace, true }
}

// Binary has the lab run this fairlead, and not one built from the checkout.
func Binary(path string) Option { return func(o *options) { o.build.Binary = path } }

// Running has the lab install and run this build, and not the checkout's.
func Running(build Build) Option { return func(o *options) { o.build = build } }

// LongLeases makes the speakers' Leases outlast a test, so that only the wire can move an address.
func LongLeases() Option { return SpeakerFlags("--lease-duration=30m") }

// ExpectDenials keeps the lab out of the suite's audit, for a story that changes the roles' permissions.
func ExpectDenials() Option { return func(o *options) { o.expectDenials = true } }

// NoAudit turns the audit log off. It slows the roles' requests and not the administrator's, which skews a comparison.
func NoAudit() Option { return func(o *options) { o.noAudit = true } }

// Alone makes the lab wait until no other of the suite runs, for a story that loads the whole machine.
func Alone() Option { return func(o *options) { o.alone = true } }
