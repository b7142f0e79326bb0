package cli

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
	"github.com/fairlead-lb/fairlead/internal/cli/diagnose"
	"github.com/fairlead-lb/fairlead/internal/reason"
	"github.com/fairlead-lb/fairlead/internal/view"
)

const (
	barWidth = 10
	// nearlyFull is the share of a pool from which its bar is a warning.
	nearlyFull = 0.8
	// hugePool is the size above which a pool's exact size is left out.
	hugePool = 1e9
	// maxShown is how many things of a kind the text spells out. The JSON has them all.
	maxShown = 5
)

func (p *page) status(s *diagnose.Status) {
	controller := span{"the controller is running", green}
	if s.Controller == "" {
		controller = span{"no controller is running", red}
	}
	p.line(span{"Fairlead in namespace " + s.Namespace, bold}, span{text: ": "}, controller)
	if len(s.Pools) == 0 {
		p.line()
		p.printf("There is no pool yet: create an IPAddressPool and an L2Advertisement in namespace %s.", s.Namespace)
	} else {
		p.titledTable("POOL RANGE PROTOCOL USED", poolRows(s.Pools))
	}
	if len(s.Services) == 0 {
		p.line()
		p.printf("There is no LoadBalancer Service to show.")
	} else {
		p.titledTable("SERVICE ADDRESS POOL PROTOCOL NODE LINK STATE", serviceRows(s.Services))
	}
	p.titledTable("SPEAKER STATE VERSION LINKS ANSWERS HAND-OVER WARNINGS", speakerRows(s.Speakers))
	if len(s.Sessions) > 0 {
		p.titledTable("NODE PEER ADDRESS BGP SINCE ROUTES BFD", sessionRows(s.Sessions))
	}
	p.controlPlanes(s.ControlPlanes)
	// A short screen keeps a table's first rows.
	newestFirst := slices.Clone(s.History)
	slices.Reverse(newestFirst)
	p.entries(newestFirst)
	p.line()
	if s.Hint != "" {
		p.printf("%s", s.Hint)
	}
	p.summary(s)
}

func (p *page) summary(s *diagnose.Status) {
	for _, finding := range s.Findings[:min(len(s.Findings), maxShown)] {
		subject := span{strings.TrimPrefix(finding.Object, "Service/"), severityColours[finding.Severity]}
		p.line(subject, span{text: ": " + finding.Message})
	}
	const seeDoctor = ". fairlead doctor gives each cause and its fix."
	switch {
	case !s.Healthy:
		p.line(span{"Not healthy", red}, span{text: ": " + strings.Join(s.Problems, ", ") + seeDoctor})
	case len(s.Findings) > 0:
		p.line(span{"Healthy, with warnings", yellow}, span{text: seeDoctor})
	default:
		p.line(span{"Healthy.", green})
	}
}

func poolRows(pools []diagnose.Pool) (rows [][]span) {
	for _, pool := range pools {
		name, protocols := pool.Name, span{text: strings.Join(pool.Protocols, "+")}
		if pool.AllocationOnly {
			protocols.text = "allocation only"
		} else if protocols.text == "" {
			protocols = span{"none", yellow}
		}
		for _, usage := range pool.Usage {
			var ranges []string
			for _, r := range pool.Ranges {
				if strings.Contains(r, ":") == (usage.Family == view.IPv6) {
					ranges = append(ranges, withEntry(pool, r))
				}
			}
			if len(ranges) == 0 {
				ranges = []string{"dhcp"} // No other entry has room before it has addresses.
			}
			used := bar(usage)
			if !pool.AutoAssign {
				used.text += ", on request only"
			}
			rows = append(rows, []span{{text: name}, {text: reason.List(ranges, 1)}, protocols, used})
			name = ""
		}
		for _, entry := range slices.Sorted(maps.Keys(pool.Resolved)) {
			if len(pool.Resolved[entry]) == 0 && !strings.HasPrefix(entry, "dhcp") {
				rows = append(rows, []span{{text: name}, {text: entry}, protocols, {"no addresses", yellow}})
				name = ""
			}
		}
	}
	return rows
}

// withEntry adds to a range the auto, subnet or dhcp entry that it comes from, if any.
func withEntry(pool diagnose.Pool, r string) string {
	for _, entry := range slices.Sorted(maps.Keys(pool.Resolved)) {
		if slices.Contains(pool.Resolved[entry], r) {
			if from, to, _ := strings.Cut(r, "-"); from == to {
				r = from
			}
			return r + " (" + entry + ")"
		}
	}
	return r
}

// bar is empty only if nothing is used, and full only if nothing is left.
func bar(usage diagnose.Usage) span {
	size := float64(usage.Assigned) + float64(usage.Available)
	filled, shade := barWidth, red
	if usage.Available > 0 {
		share := float64(usage.Assigned) / size
		if filled, shade = min(int(math.Ceil(share*barWidth)), barWidth-1), green; share >= nearlyFull {
			shade = yellow
		}
	}
	of := strconv.FormatFloat(size, 'f', 0, 64)
	if size > hugePool {
		of = "over a billion"
	}
	blocks := strings.Repeat("█", filled) + strings.Repeat("░", barWidth-filled)
	return span{fmt.Sprintf("%s %d of %s", blocks, usage.Assigned, of), shade}
}

func serviceRows(services []diagnose.Service) (rows [][]span) {
	for _, service := range services {
		name, state := service.Key().String(), span{string(service.Reason), red}
		if service.Ready {
			state.colour = green
		}
		if len(service.Warnings) > 0 {
			if state.text += ", but " + reasons(service.Warnings); service.Ready {
				state.colour = yellow
			}
		}
		if len(service.Addresses) == 0 {
			rows = append(rows, append(uncoloured(name, "-", "-", "-", "-", "-"), state))
		}
		for _, a := range service.Addresses {
			var protocols, nodes []string
			if a.Node != "" {
				protocols, nodes = append(protocols, "layer2"), append(nodes, a.Node)
			}
			if len(a.BGPNodes) > 0 {
				protocols, nodes = append(protocols, "bgp"), append(nodes, reason.List(a.BGPNodes, 2))
			}
			rows = append(rows, append(uncoloured(name, a.Address.String(), orDash(a.Pool),
				orDash(strings.Join(protocols, "+")), orDash(strings.Join(nodes, " + ")), orDash(a.Link)), state))
			name, state = "", span{}
		}
	}
	return rows
}

func speakerRows(speakers []diagnose.Speaker) (rows [][]span) {
	shades := map[string]colour{
		diagnose.SpeakerRunning: green, diagnose.SpeakerStopping: yellow, diagnose.SpeakerDown: red,
	}
	for _, s := range speakers {
		state := span{s.State, shades[s.State]}
		if s.Cordoned {
			state.text += ", cordoned"
		}
		if s.Excluded {
			state.text += ", excluded"
		}
		rows = append(rows, []span{
			{text: s.Node}, state, {text: orDash(s.Version)},
			{text: orDash(reason.List(s.Links, maxShown))},
			{text: strconv.Itoa(int(s.Announced))}, handOverCell(s.HandOver), {reasons(s.Warnings), yellow},
		})
	}
	return rows
}

func sessionRows(sessions []diagnose.Session) (rows [][]span) {
	for _, s := range sessions {
		state, bfd, since := span{s.State, red}, span{s.BFD, red}, "-"
		if s.State == v1alpha1.PeerEstablished {
			state.colour = green
		}
		switch s.BFD {
		case "Up":
			bfd.colour = green
		case "":
			bfd = span{text: "-"}
		}
		if !s.Since.IsZero() {
			since = localTime(s.Since.Time)
		}
		rows = append(rows, append(uncoloured(s.Node, s.Name, orDash(s.Address)), state, span{text: since},
			span{text: strconv.Itoa(int(s.PrefixesSent))}, bfd))
	}
	return rows
}

func reasons(notes []diagnose.Note) string {
	var names []string
	for _, note := range notes {
		if !slices.Contains(names, string(note.Reason)) {
			names = append(names, string(note.Reason))
		}
	}
	return strings.Join(names, ", ")
}

func orDash(text string) string { return cmp.Or(text, "-") }
