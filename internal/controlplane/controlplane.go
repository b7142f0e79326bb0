// Package controlplane holds the API server's own address. It uses no Kubernetes, since it must work before any API
// server exists: members find each other by hellos, rank each other by their servers' health, and leave the rest to the
// election of package announce. docs/internals/control-plane.md has the design.
package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/announce"
	"github.com/fairlead-lb/fairlead/internal/controlplane/report"
	"github.com/fairlead-lb/fairlead/internal/host"
	"github.com/fairlead-lb/fairlead/internal/layer2/election"
	"github.com/fairlead-lb/fairlead/internal/monitor"
	"github.com/fairlead-lb/fairlead/internal/netfilter"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
	"github.com/fairlead-lb/fairlead/internal/wake"
)

// Options are a member's settings.
type Options struct {
	// API is the address to hold, with the port that clients use. ServerPort is the one on which the servers listen.
	API        netip.AddrPort
	ServerPort uint16
	Name       string
	// Interface, HealthURL and TokenFile may be empty.
	Interface, HealthURL, TokenFile string
	// Monitor is marked ready once the member knows who holds the address.
	Monitor *monitor.Monitor
}

// linger is how long a stopping member goes on answering after its last hello, so that others stand in.
const linger = 300 * time.Millisecond

// process is this machine's member, and an announce.Role. Its state belongs to the Announcer's events.
type process struct {
	options   Options
	log       *slog.Logger
	announcer *announce.Announcer
	rules     *netfilter.Translation
	// ctx and tasks own the goroutines that come and go with links and members.
	ctx   context.Context
	tasks sync.WaitGroup

	// lan is nil while there is no link, and linkError says why.
	lan       *lan
	linkError error
	// listened is true from the first tick after it was opened.
	listened    bool
	challenger  challenger
	helloDue    wake.Signal
	reporter    *report.Sender
	connections *connections

	// untranslatedLost is true from when connections that predate the rules have lost their way, until they are reset.
	untranslatedLost bool

	*roster
	// nodes and plan are what the Announcer was last given.
	nodes []*view.Node
	plan  election.Plan
	// problems have been logged and still hold. A member has at most one of each reason.
	problems []reason.Why
	// ignored is the last hello that found no place in the roster.
	ignored   hello
	ignoredAt time.Time
}

// Run runs a member until the context ends.
func Run(ctx context.Context, log *slog.Logger, options Options) error {
	flows, err := openFlows(options.API)
	if err != nil {
		return err
	}
	defer flows.Close()
	reporter, err := report.NewSender()
	if err != nil {
		return err
	}
	defer reporter.Close()
	devices := announce.OpenWire(options.Name, log)
	defer devices.Close()
	settings := election.DefaultOptions()
	// The API's clients connect again at once, so a quick move is worth more than their connections.
	settings.Node, settings.SilenceWithoutHandOver = options.Name, 0

	group, ctx := errgroup.WithContext(ctx)
	p := &process{
		options: options, log: log, ctx: ctx, reporter: reporter, helloDue: wake.New(),
		announcer: announce.New(settings, log, devices), rules: netfilter.NewTranslation(log, options.API),
		roster: newRoster(hello{Address: options.API.Addr(), Name: options.Name, Server: report.Unknown}),
	}
	rand.Read(p.challenger.secret[:])
	p.connections = &connections{
		log: log, api: options.API, rules: p.rules, flows: flows,
		requests: make(chan resets, 8), due: map[netip.AddrPort]int{},
	}
	options.Monitor.Register(p.announcer.Outages())
	for _, task := range []func(context.Context){p.rules.Run, p.connections.run, p.forward, p.sendDueHellos} {
		group.Go(func() error { task(ctx); return nil })
	}
	group.Go(func() error { return p.announcer.Run(ctx, p) })
	err = group.Wait()

	p.self.Running = false
	p.sendHellos()
	time.Sleep(linger)
	p.closeLAN()
	p.tasks.Wait()
	return err
}

// openFlows also finds out whether the process has its capabilities, since without them it could only draw traffic
// to a machine that drops it.
func openFlows(api netip.AddrPort) (*netfilter.Flows, error) {
	const fix = "run it as root on the host's network, with the capabilities NET_RAW and NET_ADMIN"
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("the member cannot open a packet socket (%w): %s", err, fix)
	}
	unix.Close(socket)
	flows, err := netfilter.OpenFlows(api)
	if err != nil {
		return nil, err
	}
	if _, err := flows.List(); errors.Is(err, os.ErrPermission) {
		flows.Close()
		return nil, fmt.Errorf("the member cannot use netfilter (%w): %s", err, fix)
	}
	return flows, nil
}

// forward starts the member, and runs scrapes as the Announcer's events.
func (p *process) forward(ctx context.Context) {
	p.options.Monitor.Beat()
	defer p.options.Monitor.Rest()
	p.announcer.Do(ctx, p.HostChanged)
	for {
		select {
		case <-ctx.Done():
			return
		case scrape := <-p.options.Monitor.Scrapes():
			p.announcer.Do(ctx, func() { scrape <- p.measure() })
		}
	}
}

// HostChanged follows a change to the link.
func (p *process) HostChanged() {
	p.announcer.ChooseLinks(p.chooseLink)
	p.update()
}

// chooseLink picks the member's link, and keeps its sockets and its hello in step.
func (p *process) chooseLink(all []host.Interface) []host.Interface {
	address := p.options.API.Addr()
	link, at, err := attach(all, address, p.options.Interface)
	if p.lan != nil && p.lan.attachment != at {
		p.closeLAN()
	}
	if err == nil && p.lan == nil {
		p.self.Own = at.own
		err = p.openLAN(at)
	}
	if p.linkError = err; err != nil {
		return nil
	}
	wasOnInterface := p.self.OnInterface
	p.self.MACs, p.self.OnInterface = append([]view.MAC{link.MAC}, link.PortMACs...), false
	for _, own := range link.Addresses {
		p.self.OnInterface = p.self.OnInterface || own.Addr() == address
		if address.Is6() && own.Addr().Is6() && own.Addr().IsLinkLocalUnicast() {
			p.self.LinkLocal = own.Addr()
		}
	}
	p.untranslatedLost = p.untranslatedLost || (wasOnInterface && !p.self.OnInterface)
	p.helloDue.Send()
	return []host.Interface{link}
}

func (p *process) openLAN(at attachment) error {
	l, err := openLAN(p.ctx, at, p.options.API)
	if err != nil {
		return err
	}
	p.log.Info("using an interface", "link", at.name, "own", at.own)
	p.lan, p.listened = l, false
	p.tasks.Go(func() { l.readHellos(func(h hello) { p.announcer.Do(p.ctx, func() { p.hearHello(h) }) }) })
	p.tasks.Go(func() {
		l.readSYNs(func(client netip.AddrPort) {
			p.connections.own.addFresh(client)
			p.helloDue.Send()
		})
	})
	p.startProbe(p.self)
	return nil
}

func (p *process) closeLAN() {
	if p.lan != nil {
		p.tasks.Go(p.lan.close)
		p.lan = nil
	}
}

// startProbe begins to probe a member's server afresh. The token and the URL of the options are for this machine's own.
func (p *process) startProbe(m *member) {
	url, tokenFile := "https://"+netip.AddrPortFrom(m.Own.Addr(), p.options.ServerPort).String()+"/readyz", ""
	if m == p.self {
		url, tokenFile = cmp.Or(p.options.HealthURL, url), p.options.TokenFile
	}
	m.probe.stop()
	probe := newProbe(url, tokenFile)
	ctx, cancel := context.WithCancel(p.ctx)
	m.probe, probe.cancel = probe, cancel
	p.tasks.Go(func() {
		probe.run(ctx, func(health report.Health) {
			p.announcer.Do(ctx, func() {
				if ctx.Err() == nil {
					p.noteHealth(m, health)
				}
			})
		})
	})
}

func (p *process) noteHealth(m *member, health report.Health) {
	if m == p.self && health != m.Server {
		m.Server = health
		p.log.Info("this machine's API server is "+health.Text(), "url", m.probe.url)
		p.helloDue.Send()
	}
	m.setProbed(health)
	p.update()
}
