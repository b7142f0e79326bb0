//go:build !linux

package cli

import (
	"context"
	"errors"

	"github.com/fairlead-lb/fairlead/internal/layer2/election"
)

func runSpeaker(context.Context, role, election.Options, string, bool) error {
	return errors.New("the speaker runs only on Linux")
}
