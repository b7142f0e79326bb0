package bgp_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// oddLab has one node, with a session to BIRD and another to a router that misbehaves.
type oddLab struct {
	*lab.Lab
	node *lab.Node
	odd  *lab.ScriptedRouter
	conn net.Conn
}

func TestARouterThatMisbehavesHurtsOnlyItsOwnSession(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Nodes(1), lab.NoKubeProxy())
	o := &oddLab{Lab: l, node: l.Nodes[0], odd: l.Backend.AddScriptedRouter()}
	bird := l.Gateway.AddRouter(lab.BIRD)
	bird.Start(configOf(lab.BIRD, []neighbor{{address: o.node.IPv4}}))
	l.Apply(lab.DefaultPool + lab.BGPObject("BGPAdvertisement", "routed", "") +
		lab.BGPObject("BGPPeer", "sound", toRouter+external) +
		lab.BGPObject("BGPPeer", "odd", "peerAddress: 10.77.0.3, "+external))
	web := l.Service("web", lab.IPv4Only())
	bird.WaitRoute(lab.HostPrefix(web.Addresses()[0]), routeVia(o.node.IPv4, "64601"))
	kept := keepsSessions(t, bird)

	// The steps share a connection, and so one story.
	o.refusesTheHoldTime(t)
	o.sendsRoutes()
	o.sendsRubbish(t)
	o.shutsDown()
	kept()
	l.Owner(web)

	l.Delete(lab.BGPObject("L2Advertisement", "lan", ""))
	web.WaitEvent("DarkOnLAN", "10.77.0.0/24", "L2Advertisement")
	l.WaitFindings(`warning DarkOnLAN IPAddressPool/lan: .* => cover it with an L2Advertisement`)
}

// readOpen returns the hold time that the speaker offers on the next connection.
func (o *oddLab) readOpen(t *testing.T) int {
	o.conn = o.odd.Accept()
	open := make([]byte, 29)
	if err := o.conn.SetReadDeadline(time.Now().Add(lab.Patience)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(o.conn, open); err != nil {
		t.Fatal(err)
	}
	return int(binary.BigEndian.Uint16(open[22:]))
}

func (o *oddLab) refusesTheHoldTime(t *testing.T) {
	first := o.readOpen(t)
	o.odd.Send(o.conn, lab.BGPMessage(lab.BGPNotification, 2, 6))
	if second := o.readOpen(t); first != 15 || second != 90 {
		t.Fatalf("the speaker offered %d s, and then %d s", first, second)
	}
	o.odd.Establish(o.conn)
	o.node.WaitEstablished("odd")
}

func (o *oddLab) sendsRoutes() {
	const routes = 300_000
	// AS4_PATH before AS_PATH makes GoBGP v3's server panic.
	o.odd.Send(o.conn, lab.FullTable(routes), lab.BGPMessage(lab.BGPUpdate, 0, 0, 0, 27, 0x40, 1, 1, 0,
		0xc0, 17, 6, 2, 1, 0xfa, 0x56, 0xea, 0, 0x40, 2, 4, 2, 1, 0x5b, 0xa0, 0x40, 3, 4, 10, 77, 0, 3, 24, 10, 77, 66))
	o.Wait("the speaker to have read them all", func() error {
		scrape, err := o.node.Speaker.Scrape()
		series := scrape.Matching("metallb_bgp_updates_total_received", "odd")
		if len(series) != 1 || scrape[series[0]] != routes+1 {
			return fmt.Errorf("the metrics are %v (error: %w)", scrape, err)
		}
		return nil
	})
}

func (o *oddLab) sendsRubbish(t *testing.T) {
	o.odd.Send(o.conn, bytes.Repeat([]byte("rubbish "), 100))
	if got, err := io.ReadAll(o.conn); !bytes.HasSuffix(got, lab.BGPMessage(lab.BGPNotification, 1, 1)) {
		t.Fatalf("the speaker's last words are %x (error: %v)", got, err)
	}
	o.node.WaitPeerError("odd", "bytes that are not a BGP message")
}

func (o *oddLab) shutsDown() {
	conn := o.odd.Establish(o.odd.Accept())
	o.node.WaitEstablished("odd")
	o.odd.Send(conn, lab.BGPMessage(lab.BGPNotification, append([]byte{6, 2, 12}, "back at noon"...)...))
	o.odd.Accept().Close()
	o.node.WaitPeer("odd", "with the router's message", func(p v1alpha1.Peer) bool {
		return strings.Contains(p.LastError, `code 6(cease) subcode 2(administrative shutdown), "back at noon". Since`)
	})
}
