package bfd

import (
	"math/rand/v2"
	"testing"
	"time"

	"pgregory.net/rapid"
)

const ms = time.Millisecond

var fast = Profile{TransmitInterval: 50 * ms, ReceiveInterval: 50 * ms, DetectMultiplier: 3}

// pair is two machines on a wire without delay, and their clock.
type pair struct {
	a, b *machine
	now  time.Time
	// lose decides the fate of each packet; nil delivers all.
	lose func(from *machine) bool
	// fromA is all that a has sent.
	fromA []sent
}

type sent struct {
	packet
	at time.Time
}

func newPair(a, b Profile) *pair {
	random := rand.New(rand.NewPCG(1, 2))
	return &pair{a: newMachine(a, 2, random), b: newMachine(b, 1, random), now: time.Unix(1e9, 0)}
}

func upPair(t *testing.T) *pair {
	t.Helper()
	w := newPair(fast, fast)
	if w.run(2 * time.Second); !w.up() {
		t.Fatalf("the states are %v and %v", w.a.state, w.b.state)
	}
	w.fromA = nil
	return w
}

func (w *pair) up() bool { return w.a.state == Up && w.b.state == Up }

func (w *pair) run(period time.Duration) {
	for end := w.now.Add(period); ; {
		for w.carry(w.a, w.b) || w.carry(w.b, w.a) {
			continue
		}
		if w.now.Equal(end) {
			return
		}
		w.now = earlier(earlier(end, w.a), w.b)
	}
}

func earlier(than time.Time, m *machine) time.Time {
	if at, pending := m.deadline(); pending && at.Before(than) {
		return at
	}
	return than
}

func (w *pair) carry(from, to *machine) bool {
	p, due := from.step(w.now)
	if due && from == w.a {
		w.fromA = append(w.fromA, sent{p, w.now})
	}
	if due && (w.lose == nil || !w.lose(from)) {
		to.receive(p, w.now)
	}
	return due
}

func TestTransitions(t *testing.T) {
	// Each row is the next state on hearing AdminDown, Down, Init and Up, from RFC 5880, section 6.2.
	for from, row := range map[State][4]State{
		AdminDown: {AdminDown, AdminDown, AdminDown, AdminDown},
		Down:      {Down, Init, Up, Down},
		Init:      {Down, Init, Up, Up},
		Up:        {Down, Down, Up, Up},
	} {
		for heard, want := range row {
			w := newPair(fast, fast)
			w.a.state = from
			w.a.receive(packet{state: State(heard), multiplier: 3, mine: 1, yours: 2}, w.now)
			failed := from == Up && State(heard) == Down
			if w.a.state != want || (w.a.failures == 1) != failed {
				t.Errorf("%v on hearing %v: got %v after %d failures, want %v",
					from, State(heard), w.a.state, w.a.failures, want)
			}
		}
	}
}

func TestAnotherSessionsPacketIsIgnored(t *testing.T) {
	w := upPair(t)
	if w.a.receive(packet{state: Down, multiplier: 3, mine: 1, yours: 77}, w.now); w.a.state != Up {
		t.Errorf("the state is %v", w.a.state)
	}
}

func TestSilenceIsAFailureAtTheDetectionTime(t *testing.T) {
	// The router's multiplier counts, with the slower of what it sends and what we accept.
	w := newPair(fast, Profile{TransmitInterval: 80 * ms, ReceiveInterval: 10 * ms, DetectMultiplier: 5})
	w.run(2 * time.Second)
	w.lose = func(from *machine) bool { return from == w.b }
	if w.run(w.a.heardAt.Add(400*ms - 1).Sub(w.now)); w.a.state != Up {
		t.Fatalf("early, the state is %v", w.a.state)
	}
	w.fromA = nil
	w.run(1)
	if first := w.fromA[0]; w.a.failures != 1 || first.state != Down || first.diag != diagExpired ||
		first.yours != 1 || first.desiredTx < time.Second {
		t.Errorf("after %d failures it sent %+v", w.a.failures, first)
	}
	if w.run(time.Second); w.fromA[1].yours != 0 {
		t.Errorf("it has not forgotten the router: %+v", w.fromA[1])
	}
}

func TestAdminDownIsNoFailure(t *testing.T) {
	w := upPair(t)
	w.a.shutDown()
	w.run(0)
	w.lose = func(*machine) bool { return true }
	w.run(time.Minute)
	if first := w.fromA[0]; first.state != AdminDown || first.diag != diagAdminDown ||
		w.b.state != Down || w.b.failures != 0 {
		t.Errorf("on %+v the far end went %v, with %d failures", first, w.b.state, w.b.failures)
	}
}

func TestParkedSessionIsTakenOverUnnoticed(t *testing.T) {
	w := upPair(t)
	w.a.park(2 * time.Minute)
	w.run(0)
	w.lose = func(*machine) bool { return true }
	w.run(119 * time.Second)

	dormant := fast
	dormant.Dormant = true
	w.a, w.lose = newMachine(dormant, 99, w.b.random), nil
	if w.run(time.Second); !w.up() || w.b.failures > 0 {
		t.Fatalf("the states are %v and %v, after %d failures",
			w.a.state, w.b.state, w.b.failures)
	}
	w.lose = func(*machine) bool { return true }
	if w.run(150 * ms); w.b.state != Down {
		t.Errorf("the router still waits long: it is %v", w.b.state)
	}
}

func TestDormantSessionStartsNothing(t *testing.T) {
	dormant := fast
	dormant.Dormant = true
	w := newPair(dormant, fast)
	if w.run(time.Minute); len(w.fromA) > 0 {
		t.Fatalf("it sent %+v", w.fromA[0])
	}
	w.a.setProfile(fast)
	if w.run(0); !w.up() {
		t.Errorf("once woken, the states are %v and %v", w.a.state, w.b.state)
	}
}

func TestJitter(t *testing.T) {
	w := newPair(fast, Profile{TransmitInterval: 50 * ms, ReceiveInterval: 200 * ms, DetectMultiplier: 3})
	w.run(2 * time.Second)
	w.fromA = nil
	w.run(time.Minute)
	least, most := time.Hour, time.Duration(0)
	for i := range w.fromA[1:] {
		gap := w.fromA[i+1].at.Sub(w.fromA[i].at)
		least, most = min(least, gap), max(most, gap)
	}
	if least < 150*ms || most > 180*ms || most-least < 20*ms {
		t.Errorf("the gaps run from %v to %v, want them spread over 75 to 90%% of the router's 200 ms", least, most)
	}
}

func TestPassiveSpeaksOnlyWhileSpokenTo(t *testing.T) {
	passive := fast
	passive.Passive = true
	w := newPair(passive, fast)
	silence := func(from *machine) bool { return from == w.b }
	for range 2 {
		w.lose = silence
		w.run(time.Second)
		w.fromA = nil
		if w.run(time.Minute); len(w.fromA) > 0 {
			t.Fatalf("it sent %+v", w.fromA[0])
		}
		w.lose = nil
		if w.run(2 * time.Second); !w.up() {
			t.Fatalf("the states are %v and %v", w.a.state, w.b.state)
		}
	}
}

func TestNewTimersWaitForTheRoutersFinal(t *testing.T) {
	w := upPair(t)
	w.a.setProfile(Profile{TransmitInterval: time.Second, ReceiveInterval: 10 * ms, DetectMultiplier: 3})
	heard := packet{state: Up, multiplier: 3, mine: 1, yours: 2, desiredTx: 10 * ms, requiredRx: 10 * ms}
	for _, want := range []struct {
		final           bool
		longest, detect time.Duration
	}{{false, 50 * ms, 150 * ms}, {true, time.Second, 30 * ms}} {
		heard.final = want.final
		w.a.receive(heard, w.now)
		send, _ := w.a.nextSend()
		expiry, _ := w.a.expiry()
		gap, p := send.Sub(w.a.sentAt), w.a.packet()
		if p.poll == want.final || p.desiredTx != time.Second || gap > want.longest || gap < want.longest*3/4 ||
			expiry.Sub(w.now) != want.detect {
			t.Errorf("with Final %v: it sends %+v after %v, and waits %v", want.final, p, gap, expiry.Sub(w.now))
		}
	}
}

func TestRouterMayAskForSilence(t *testing.T) {
	for name, heard := range map[string]packet{
		"by demand mode":             {demand: true, requiredRx: 50 * ms},
		"by a receive interval of 0": {},
	} {
		w := upPair(t)
		heard.state, heard.multiplier, heard.mine, heard.yours = Up, 3, 1, 2
		heard.desiredTx, heard.poll = time.Second, true
		w.a.receive(heard, w.now)
		w.lose = func(*machine) bool { return true }
		if w.run(2 * time.Second); len(w.fromA) != 1 || !w.fromA[0].final {
			t.Errorf("%s: it sent %+v, want only the answer to the poll", name, w.fromA)
		}
	}
}

func profiles(passive bool) *rapid.Generator[Profile] {
	return rapid.Custom(func(t *rapid.T) Profile {
		interval := rapid.SampledFrom([]time.Duration{10 * ms, 50 * ms, 300 * ms, 2 * time.Second})
		return Profile{
			TransmitInterval: interval.Draw(t, "tx"), ReceiveInterval: interval.Draw(t, "rx"),
			DetectMultiplier: rapid.Uint8Range(2, 5).Draw(t, "multiplier"),
			Passive:          passive && rapid.Bool().Draw(t, "passive"),
		}
	})
}

func TestNoChangeOfTimersTakesASessionDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newPair(profiles(true).Draw(t, "a"), profiles(false).Draw(t, "b"))
		w.run(5 * time.Second)
		for range 10 {
			rapid.SampledFrom([]*machine{w.a, w.b}).Draw(t, "end").setProfile(profiles(false).Draw(t, "profile"))
			w.run(time.Duration(rapid.IntRange(0, 3000).Draw(t, "pause")) * ms)
		}
		w.run(15 * time.Second)
		if !w.up() || w.a.failures+w.b.failures > 0 {
			t.Fatalf("the states are %v and %v, after %d and %d failures",
				w.a.state, w.b.state, w.a.failures, w.b.failures)
		}
		if want := (timers{w.a.profile.TransmitInterval, w.a.profile.ReceiveInterval}); w.a.agreed != want {
			t.Fatalf("the timers are %v, want %v", w.a.agreed, want)
		}
	})
}

func TestSessionRecoversFromAnyLoss(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newPair(profiles(true).Draw(t, "a"), profiles(false).Draw(t, "b"))
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		for range 5 {
			loss := map[*machine]float64{
				w.a: rapid.Float64Range(0, 1).Draw(t, "from a"),
				w.b: rapid.Float64Range(0, 1).Draw(t, "from b"),
			}
			w.lose = func(from *machine) bool { return random.Float64() < loss[from] }
			w.run(5 * time.Second)
		}
		w.lose = nil
		if w.run(20 * time.Second); !w.up() {
			t.Fatalf("the states are %v and %v", w.a.state, w.b.state)
		}
		for _, p := range w.fromA {
			_, err := parsePacket(p.marshal())
			if err != nil || p.poll && p.final || p.state != Up && p.desiredTx < time.Second {
				t.Fatalf("it sent %+v: %v", p.packet, err)
			}
		}
	})
}
