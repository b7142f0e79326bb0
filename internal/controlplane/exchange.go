package controlplane

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"time"
)

// Any host can send a hello, in any name. So a hello counts only if it repeats the challenge that the receiver sends to
// the MAC that it names, and nowhere else. A broadcast can repeat none, and serves only to start that exchange.

const (
	// helloPause bounds the hellos that changes and new connections cause.
	helloPause = 50 * time.Millisecond
	// Challenges change this often, since a switch shows everyone the frames for a MAC that it has forgotten.
	ticksPerChallenge = 20
)

// challenger derives a process's challenges from a secret. It need not remember them, so a flood of hellos takes no
// memory, and crowds out no true one.
type challenger struct {
	secret [sha256.Size]byte
	ticks  int
}

// challenge returns the number, as of a tick, for the identity that a hello names.
func (c *challenger) challenge(h hello, tick int) uint64 {
	sum := hmac.New(sha256.New, c.secret[:])
	fmt.Fprintln(sum, h.Name, h.Own.Addr(), h.MACs[0], tick/ticksPerChallenge)
	return binary.BigEndian.Uint64(sum.Sum(nil))
}

// proves reports whether a hello's sender has received the present challenge, or the one before.
func (c *challenger) proves(h hello) bool {
	return h.Response == c.challenge(h, c.ticks) || h.Response == c.challenge(h, c.ticks-ticksPerChallenge)
}

// reply addresses a hello to the sender of another.
func (c *challenger) reply(own, to hello) hello {
	own.Challenge, own.Response = c.challenge(to, c.ticks), to.Challenge
	return own
}

// sendDueHellos sends the hellos that are due before the next tick.
func (p *process) sendDueHellos(ctx context.Context) {
	for ; ; time.Sleep(helloPause) {
		select {
		case <-ctx.Done():
			return
		case <-p.helloDue:
			p.announcer.Do(ctx, p.sendHellos)
		}
	}
}

// sendHellos sends one to everyone, and one to each member. Only the members learn of the clients.
func (p *process) sendHellos() {
	if p.lan == nil {
		return
	}
	own := p.self.hello
	_, everyone := p.lan.everyone()
	p.lan.sendHello(own, everyone)
	var more bool
	if own.Clients, more = p.connections.own.next(own); more {
		p.helloDue.Send()
	}
	for _, m := range p.others {
		// A switch that has forgotten a dead machine's MAC would show the clients to everyone.
		if !m.dead() {
			p.lan.sendHello(p.challenger.reply(own, m.hello), m.MACs[0])
		}
	}
}

func (p *process) hearHello(h hello) {
	if p.lan == nil {
		return
	}
	m := p.find(func(m *member) bool { return m.sameIdentity(h) })
	if !p.challenger.proves(h) {
		// The broadcasts of a member with which all is well need no reply.
		if m == nil || m.away() || !h.Running || h.Challenge != 0 {
			p.lan.sendHello(p.challenger.reply(p.self.hello, h), h.MACs[0])
		}
		return
	}
	switch {
	case m == nil:
		if m = p.admit(h); m == nil {
			p.ignored, p.ignoredAt = h, time.Now()
			return
		}
		p.log.Info("found a member", "member", h.Name, "own", h.Own.Addr())
		fallthrough
	case m.dead():
		// The last probe of a machine that was unreachable is out of date, and the next may be waiting for its timeout.
		p.startProbe(m)
		p.helloDue.Send()
	case h.Challenge != m.Challenge:
		// It may have restarted, and then does not know this member yet.
		p.helloDue.Send()
	}
	if h.Server != m.Server {
		m.probe.again.Send()
	}
	p.hear(m, h)
	p.update()
}
