package election

import "time"

// metalLBWait is how long a starting speaker trusts MetalLB's records over silence. It covers the time between the
// first and the last start of a DaemonSet's pods, and bounds the harm of a record that MetalLB left behind.
const metalLBWait = time.Minute

// recordedByMetalLB reports whether an address is to be left to a node that has a record of it and no Speaker yet. On a
// busy node MetalLB can miss a whole query, and a claim would draw its connections to a node that resets them.
func (in *situation) recordedByMetalLB() bool {
	if in.now.Sub(in.started) >= metalLBWait {
		return false
	}
	for _, node := range in.speakerless {
		if in.plan.recorded(node) {
			return true
		}
	}
	return false
}
