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

// Report is one member's view of the control plane.
type Report struct {
	Address netip.Addr `json:"address"`
	// Holder is empty if no member is known to hold the address.
	Holder  string   `json:"holder,omitempty"`
	Members []Member `json:"members"`
	// Problems are those of the member that reports.
	Problems []v1alpha1.Note `json:"problems,omitempty"`
}

// Member is a machine that may hold the address.
type Member struct {
	Name    string     `json:"name"`
	Address netip.Addr `json:"address"`
	Server  Health     `json:"server"`
	// Running is false while its process is not heard.
	Running bool `json:"running"`
}

var name = regexp.MustCompile(`^[A-Za-z0-9._-]{1,253}$`)

// ValidName reports whether a member may have a name. Every Node's name and every host name is valid.
func ValidName(text string) bool { return name.MatchString(text) }

// Encode returns the datagram.
func (r Report) Encode() []byte {
	datagram, _ := json.Marshal(r) // none of its types can fail
	return datagram
}

// Parse reads a datagram.
func Parse(datagram []byte) (r Report, err error) {
	if err := json.Unmarshal(datagram, &r); err != nil {
		return Report{}, err
	}
	usable := func(addr netip.Addr) bool { return addr.IsGlobalUnicast() && addr.Zone() == "" }
	invalid := func(m Member) bool { return !ValidName(m.Name) || !m.Server.Valid() || !usable(m.Address) }
	if !usable(r.Address) || (r.Holder != "" && !ValidName(r.Holder)) ||
		len(r.Members) == 0 || len(r.Members) > MaxMembers || slices.ContainsFunc(r.Members, invalid) {
		return Report{}, errors.New("it is not a member's report")
	}
	return r, nil
}
