package config

import (
	"time"

	"github.com/fairlead-lb/fairlead/api/metallb/v1beta1"
)

// The defaults are those of FRR, which MetalLB left them to.
const (
	defaultBFDInterval  = 300
	defaultEchoInterval = 50
	defaultMultiplier   = 3
	defaultMinimumTTL   = 254
)

func parseBFDProfile(o *object, spec *v1beta1.BFDProfileSpec) *BFDProfile {
	number := func(field string, value *int64, unset, least, most int64) int64 {
		if value == nil {
			return unset
		}
		o.inRange(field, *value, least, most)
		return *value
	}
	interval := func(field string, value *int64, unset int64) time.Duration {
		return time.Duration(number(field, value, unset, 10, 60_000)) * time.Millisecond
	}
	profile := &BFDProfile{
		Name:             o.Name,
		ReceiveInterval:  interval("spec.receiveInterval", spec.ReceiveInterval, defaultBFDInterval),
		TransmitInterval: interval("spec.transmitInterval", spec.TransmitInterval, defaultBFDInterval),
		DetectMultiplier: uint8(number("spec.detectMultiplier", spec.DetectMultiplier, defaultMultiplier, 2, 255)),
		MinimumTTL:       uint8(number("spec.minimumTtl", spec.MinimumTTL, defaultMinimumTTL, 1, 254)),
		EchoMode:         spec.EchoMode != nil && *spec.EchoMode,
		PassiveMode:      spec.PassiveMode != nil && *spec.PassiveMode,
	}
	interval("spec.echoInterval", spec.EchoInterval, defaultEchoInterval)
	if profile.EchoMode {
		o.warn("spec.echoMode", NoEffect,
			"echo mode is ignored: Fairlead sends no echo packets, and they do not apply to multihop BFD; BFD "+
				"itself still runs",
			"remove it, and set receiveInterval and transmitInterval for the speed that you need")
	}
	return profile
}
