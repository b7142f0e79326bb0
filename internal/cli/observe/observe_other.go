//go:build !linux

package observe

import (
	"context"
	"errors"
)

// Run fails, since it needs packet sockets.
func Run(context.Context, Request) (Report, error) {
	return Report{}, errors.New("observe runs only on Linux")
}
