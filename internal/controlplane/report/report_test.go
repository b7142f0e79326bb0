package report

import (
	"net/netip"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/fairlead-lb/fairlead/api/fairlead/v1alpha1"
)

func about(last byte) v1alpha1.ControlPlane {
	return v1alpha1.ControlPlane{
		Address: netip.AddrFrom4([4]byte{10, 77, 0, last}).String(), Holder: "birch",
		Problems: []v1alpha1.Note{{Reason: "Some"}},
		Members:  []v1alpha1.ControlPlaneMember{{Name: "birch", Address: "10.77.0.11", Server: "Ready", Running: true}},
	}
}

func TestOnlyWellFormedReportsAreRead(t *testing.T) {
	text := string(Encode(about(40)))
	if got, err := Parse([]byte(text)); err != nil || !reflect.DeepEqual(got, about(40)) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for from, to := range map[string]string{
		"10.77.0.40": "127.0.0.1", "birch": "a b", "Ready": "Fine", "members": "x",
	} {
		if _, err := Parse([]byte(strings.Replace(text, from, to, 1))); err == nil {
			t.Errorf("a report with %q for %q is read", to, from)
		}
	}
}

func TestOwnMachinesReportOutlastsAFloodAndThenExpires(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Listener
		for last := range byte(100) {
			l.add(Heard{about(100 + last), netip.MustParseAddr("10.77.0.99"), time.Now()})
		}
		l.add(Heard{about(240), netip.MustParseAddr("127.0.0.1"), time.Now()})
		got := l.Current()
		if len(got) != maxReports+1 || got[0].Problems != nil ||
			!reflect.DeepEqual(got[maxReports].ControlPlane, about(240)) {
			t.Errorf("got %+v", got)
		}
		if time.Sleep(2 * lifetime); len(l.Current()) > 0 {
			t.Errorf("these are left: %+v", l.Current())
		}
	})
}

func FuzzReport(f *testing.F) {
	f.Add(Encode(about(40)))
	f.Fuzz(func(t *testing.T, datagram []byte) {
		if r, err := Parse(datagram); err == nil {
			if _, err := Parse(Encode(r)); err != nil {
				t.Fatalf("%q is read, but not once it is written again: %v", datagram, err)
			}
		}
	})
}
