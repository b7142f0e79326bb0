package reason

import "testing"

func TestANoteKeepsTheFixApartWhateverTheTextHolds(t *testing.T) {
	why := Why{"SessionDegraded", "no IPv4; no IPv6", "activate both; or neither"}
	if got := FromNote(why.Note()); got != why {
		t.Errorf("got %+v, want %+v", got, why)
	}
}

func TestListCountsWhatItLeavesOut(t *testing.T) {
	things := []string{"a", "b", "c", "d"}
	for n, want := range []string{"", "a", "a, b", "a, b and 1 more", "a, b and 2 more"} {
		if got := List(things[:n], 2); got != want {
			t.Errorf("%d things: got %q, want %q", n, got, want)
		}
	}
}
