// Package report carries what the control plane's members know to the speakers, which publish it. A member has no
// credentials, so it cannot write to the API itself.
package report

import (
	"encoding/json"
	"errors"
	"net/netip"
	"regexp"
	"slices"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

const (
	// Port is the UDP port on which speakers listen.
	Port = 7475
	// MaxMembers is several times the size of any control plane.
	MaxMembers = 16
	// longest holds that many members with the longest names, and every problem.
	longest = 12 << 10
)

// Health is what is known of an API server.
type Health string

// The states of an API server.
const (
	Unknown Health = "Unknown" // it has not been asked yet
	Ready   Health = "Ready"
	Alive   Health = "Alive"   // it answers, but will not say whether it is ready
	Unready Health = "Unready" // it says that it is not ready, or does not answer in time
	Down    Health = "Down"    // it takes no connection
)

var healthTexts = map[Health]string{
	Unknown: "not yet probed", Ready: "ready", Alive: "alive, but does not say whether it is ready without a token",
	Unready: "not ready", Down: "down",
}

// Valid reports whether it is one of the constants.
func (h Health) Valid() bool { return h.Text() != "" }

// Text completes "the API server is".
func (h Health) Text() string { return healthTexts[h] }

var name = regexp.MustCompile(`^[A-Za-z0-9._-]{1,253}$`)

// ValidName reports whether a member may have a name. Every Node's name and every host name is valid.
func ValidName(text string) bool { return name.MatchString(text) }

// Encode returns the datagram for one member's view of the control plane.
func Encode(plane v1alpha1.ControlPlane) []byte {
	datagram, _ := json.Marshal(plane) // none of its types can fail
	return datagram
}

// Parse reads a datagram.
func Parse(datagram []byte) (plane v1alpha1.ControlPlane, err error) {
	if err := json.Unmarshal(datagram, &plane); err != nil {
		return v1alpha1.ControlPlane{}, err
	}
	invalid := func(m v1alpha1.ControlPlaneMember) bool {
		return !ValidName(m.Name) || !Health(m.Server).Valid() || !validAddress(m.Address)
	}
	if !validAddress(plane.Address) || (plane.Holder != "" && !ValidName(plane.Holder)) ||
		len(plane.Members) == 0 || len(plane.Members) > MaxMembers || slices.ContainsFunc(plane.Members, invalid) {
		return v1alpha1.ControlPlane{}, errors.New("it is not a member's report")
	}
	return plane, nil
}

func validAddress(text string) bool {
	addr, err := netip.ParseAddr(text)
	return err == nil && addr.IsGlobalUnicast() && addr.Zone() == "" && addr.String() == text
}
