package budget_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/layer2/budget"
)

func TestNoSecondHasMoreThanTheBudget(t *testing.T) {
	const perSecond = 10
	rng, b, now := rand.New(rand.NewPCG(1, 0)), budget.New(perSecond), time.Unix(1e9, 0)
	var sent []time.Time
	for range 5000 {
		if now = now.Add(time.Duration(rng.IntN(100)) * time.Millisecond); b.Spend(now) {
			sent = append(sent, now)
		} else if next := b.SpareAt(now, 0); !next.After(now) || next.Sub(now) > 1001*time.Millisecond {
			t.Fatalf("at %v it refuses, and has room at %v", now, next)
		}
	}
	for i := perSecond; i < len(sent); i++ {
		if took := sent[i].Sub(sent[i-perSecond]); took <= time.Second {
			t.Fatalf("%d frames in %v", perSecond+1, took)
		}
	}
	if seconds := sent[len(sent)-1].Sub(sent[0]).Seconds(); float64(len(sent)) < 0.9*perSecond*seconds {
		t.Errorf("only %d frames in %.0f s", len(sent), seconds)
	}
}
