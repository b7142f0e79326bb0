package cli

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"golang.org/x/sys/unix"
)

// typedAtATerminal returns a terminal on which this text has been typed.
func typedAtATerminal(t *testing.T, text string) *os.File {
	check := func(err error) {
		if err != nil {
			t.Fatal(err)
		}
	}
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR, 0)
	check(err)
	check(unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(keyboard.Fd()), unix.TIOCGPTN)
	check(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(err)
	t.Cleanup(func() { keyboard.Close(); terminal.Close() })
	_, err = keyboard.WriteString(text)
	check(err)
	return terminal
}

func TestOnlyATerminalIsAskedAndOnlyYesGoesOn(t *testing.T) {
	answers := map[string]bool{"y\n": true, "  Yes  \n": true, "\n": false, "no\n": false, "\x04": false}
	for typed, want := range answers {
		var cmd cobra.Command
		var asked strings.Builder
		cmd.SetContext(t.Context())
		cmd.SetErr(&asked)
		if cmd.SetIn(strings.NewReader(typed)); !confirmed(&cmd, "Sure?") || asked.Len() > 0 {
			t.Errorf("a script was asked %q", &asked)
		}
		if cmd.SetIn(typedAtATerminal(t, typed)); confirmed(&cmd, "Sure?") != want || asked.String() != "Sure? [y/N] " {
			t.Errorf("after %q, the answer %q should give %t", &asked, typed, want)
		}
	}
}
