package filter_test

import (
	"slices"
	"testing"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"

	"github.com/fairlead-lb/fairlead/internal/layer2/filter"
)

// passed returns what the kernel lets through of some datagrams.
func passed(t *testing.T, f filter.Filter, datagrams ...string) (got []string) {
	t.Helper()
	ends, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(ends[0])
	defer unix.Close(ends[1])
	if err := f.Attach(ends[1]); err != nil {
		t.Fatal(err)
	}
	for _, datagram := range datagrams {
		if _, err := unix.Write(ends[0], []byte(datagram)); err != nil {
			t.Fatal(err)
		}
		buffer := make([]byte, 64)
		if n, err := unix.Read(ends[1], buffer); err == nil {
			got = append(got, string(buffer[:n]))
		}
	}
	return got
}

func TestOnlyPacketsThatMeetEveryConditionPass(t *testing.T) {
	f := filter.Filter{Length: 4, Conditions: []filter.Condition{
		filter.Equal(0, 2, 'a'<<8|'b'),
		filter.Require(bpf.JumpGreaterThan, '5', bpf.LoadAbsolute{Off: 2, Size: 1}),
	}}
	if got := passed(t, f, "ab6", "ax6", "ab5", "ab", "ab7890"); !slices.Equal(got, []string{"ab6", "ab78"}) {
		t.Errorf("these passed: %q", got)
	}
	if got := passed(t, filter.Filter{}, "ab6"); len(got) > 0 {
		t.Errorf("these passed the zero filter: %q", got)
	}
}
