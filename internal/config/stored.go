package config

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"go4.org/netipx"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

// MemoryName is the name of the ConfigMap in which the controller stores its Memory.
const MemoryName = "fairlead-state"

// ErrNewerMemory means that a later version of Fairlead stored the Memory. It must be left as it is, for that version
// to find again after a downgrade.
var ErrNewerMemory = errors.New("ConfigMap " + MemoryName + " is in a newer format than this version of Fairlead reads")

const (
	// memoryFormat changes only if an older reader would misread the data. It ignores fields that it does not know.
	memoryFormat = 1

	formatKey     = "format"
	plainKey      = "state.json"
	compressedKey = "state.json.gz.base64"

	// Up to maxPlain the state stays readable with kubectl. Every speaker is sent it, so beyond that it is compressed.
	maxPlain = 64 << 10
	// maxStored leaves room for the metadata within the 1 MiB that a ConfigMap holds.
	maxStored = 1000 << 10
	// maxInflated is more than the largest configuration within the limits comes to.
	maxInflated = 128 << 20
)

type storedMemory struct {
	Objects []version             `json:"objects,omitempty"`
	Pools   []*Pool               `json:"pools,omitempty"`
	Retired []*Pool               `json:"retired,omitempty"`
	Subnets Subnets               `json:"subnets,omitempty"`
	Leases  []v1alpha1.DHCPLease  `json:"dhcpLeases,omitempty"`
	Carried map[netip.Addr]string `json:"nodeAddresses,omitempty"`
}

// Encode returns the data of a ConfigMap. Equal memories give equal data.
func (m Memory) Encode() (map[string]string, error) {
	versions := slices.SortedFunc(maps.Values(m.versions), func(a, b version) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	plain, err := json.Marshal(storedMemory{versions, m.pools, m.retired, m.subnets, m.leases, m.carried})
	if err != nil {
		return nil, fmt.Errorf("encoding the saved copy of the valid configuration: %w", err)
	}
	data := map[string]string{formatKey: strconv.Itoa(memoryFormat)}
	if len(plain) <= maxPlain {
		data[plainKey] = string(plain)
		return data, nil
	}
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, err = w.Write(plain)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("compressing the saved copy of the valid configuration: %w", err)
	}
	data[compressedKey] = base64.StdEncoding.EncodeToString(packed.Bytes())
	if len(data[compressedKey]) > maxStored || len(plain) > maxInflated {
		return nil, errors.New("the saved copy of the valid configuration is too large for a ConfigMap, and will " +
			"not survive a restart; use fewer, wider pool entries")
	}
	return data, nil
}

// DecodeMemory reads what Encode wrote. Empty data gives an empty Memory.
func DecodeMemory(data map[string]string) (Memory, error) {
	if len(data) == 0 {
		return Memory{}, nil
	}
	format, err := strconv.Atoi(data[formatKey])
	if err == nil && format > memoryFormat {
		return Memory{}, fmt.Errorf("%w: format %d", ErrNewerMemory, format)
	}
	stored, err := decodeStored(data)
	if err != nil {
		return Memory{}, fmt.Errorf("ConfigMap %s is damaged: %w", MemoryName, err)
	}
	m := Memory{versions: map[objectKey]version{}, pools: stored.Pools, retired: stored.Retired,
		subnets: stored.Subnets, leases: stored.Leases, carried: stored.Carried}
	for _, f := range stored.Objects {
		m.versions[objectKey{f.Kind, f.Name}] = f
	}
	return m, nil
}

func decodeStored(data map[string]string) (stored storedMemory, err error) {
	if data[formatKey] != strconv.Itoa(memoryFormat) {
		return stored, fmt.Errorf("its key %q is not a known format", formatKey)
	}
	var text io.Reader = strings.NewReader(data[plainKey])
	if packed, compressed := data[compressedKey]; compressed {
		if text, err = gzip.NewReader(base64.NewDecoder(base64.StdEncoding, strings.NewReader(packed))); err != nil {
			return stored, err
		}
	}
	if err := json.NewDecoder(io.LimitReader(text, maxInflated)).Decode(&stored); err != nil {
		return stored, err
	}
	if slices.ContainsFunc(slices.Concat(stored.Pools, stored.Retired), isDamaged) || stored.Subnets.damaged() ||
		slices.ContainsFunc(stored.Leases, isDamagedLease) {
		return stored, errors.New("a pool in it is not valid")
	}
	return stored, nil
}

// isDamaged checks what speakers would otherwise take on trust.
func isDamaged(pool *Pool) bool {
	if pool == nil || slices.ContainsFunc(pool.Ranges, func(r netipx.IPRange) bool { return !r.IsValid() }) {
		return true
	}
	shape := shapeOf(pool)
	return slices.ContainsFunc(pool.BGP, func(ad BGPAdvertisement) bool {
		return ad.AggregationLength < max(shape.v4, 0) || ad.AggregationLength > hostBitsV4 ||
			ad.AggregationLengthV6 < max(shape.v6, 0) || ad.AggregationLengthV6 > hostBitsV6
	})
}

// requirement is one term of a stored selector.
type requirement struct {
	Key      string             `json:"key"`
	Operator selection.Operator `json:"operator"`
	Values   []string           `json:"values,omitempty"`
}

func requirementsOf(selector labels.Selector) []requirement {
	terms, _ := selector.Requirements()
	stored := make([]requirement, len(terms))
	for i, term := range terms {
		stored[i] = requirement{term.Key(), term.Operator(), term.ValuesUnsorted()}
	}
	return stored
}

func selectorOf(stored []requirement) (labels.Selector, error) {
	terms := make([]labels.Requirement, len(stored))
	for i, r := range stored {
		term, err := labels.NewRequirement(r.Key, r.Operator, r.Values)
		if err != nil {
			return nil, err
		}
		terms[i] = *term
	}
	return labels.NewSelector().Add(terms...), nil
}

// MarshalJSON writes each selector as a list of its terms.
func (s Selectors) MarshalJSON() ([]byte, error) {
	stored := make([][]requirement, len(s))
	for i, selector := range s {
		stored[i] = requirementsOf(selector)
	}
	return json.Marshal(stored)
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (s *Selectors) UnmarshalJSON(data []byte) error {
	var stored [][]requirement
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	for _, terms := range stored {
		selector, err := selectorOf(terms)
		if err != nil {
			return err
		}
		*s = append(*s, selector)
	}
	return nil
}

type storedPreference struct {
	Weight   int           `json:"weight"`
	Selector []requirement `json:"selector"`
}

// MarshalJSON writes the selector as a list of its terms.
func (p Preference) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedPreference{p.Weight, requirementsOf(p.Selector)})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (p *Preference) UnmarshalJSON(data []byte) error {
	var stored storedPreference
	err := json.Unmarshal(data, &stored)
	if err == nil {
		p.Weight = stored.Weight
		p.Selector, err = selectorOf(stored.Selector)
	}
	return err
}
