// Package wake lets any goroutine tell a loop that it has work, without ever waiting for it.
package wake

// Signal is received from by one loop. Sends that come before the loop looks count as one.
type Signal chan struct{}

// New makes a Signal.
func New() Signal { return make(Signal, 1) }

// Send wakes the loop, now or when it next looks.
func (s Signal) Send() {
	select {
	case s <- struct{}{}:
	default:
	}
}
