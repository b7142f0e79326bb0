package kube

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

// ErrorLog logs each thing that goes wrong with the API server once, and once more when it has passed, however often
// it is tried in between.
type ErrorLog struct {
	log      *slog.Logger
	server   string
	failures atomic.Uint64

	mu   sync.Mutex
	open map[string]string // the message last logged, by subject
}

// connection is the subject of the errors that all requests share.
const connection = "connection"

// ErrStatusDropped means that the API server took a write, but did not store its status.
var ErrStatusDropped = errors.New("the CRD is MetalLB's or another version's")

// NewErrorLog makes the log for one API server.
func NewErrorLog(log *slog.Logger, server string) *ErrorLog {
	return &ErrorLog{log: log, server: server, open: map[string]string{}}
}

// Note records how a request ended, and returns its error. The resource is spelt as in an RBAC rule, with its group.
func (l *ErrorLog) Note(verb, resource string, err error) error {
	request := verb + " " + resource
	var status apierrors.APIStatus
	switch {
	case errors.Is(err, context.Canceled), IsOwnerChangeRefused(err):
	case errors.Is(err, ErrStatusDropped):
		l.raise(request, fmt.Sprintf("cannot %s; apply `fairlead manifests --crds`", request), err)
	case err == nil:
		l.clear(connection, "the API server answers again")
		l.clear(request, "can "+request+" again")
	case apierrors.IsUnauthorized(err):
		l.raise(connection,
			"the API server refuses our token; still trying, and reading the token file afresh each time", err)
	case !errors.As(err, &status):
		l.raise(connection, fmt.Sprintf(
			"cannot reach the API server at %s; still trying, and changing nothing meanwhile", l.server), err)
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		// Admission and quotas answer 403 too. Only the authorizer says what the user cannot do.
		l.raise(request,
			fmt.Sprintf("missing permission: %s; apply the RBAC rules of `fairlead manifests`", request), err)
	case apierrors.IsNotFound(err) && (verb == "list" || verb == "watch"):
		l.raise("list "+resource,
			fmt.Sprintf("missing CRD: %s; waiting for it, as applied by `fairlead manifests`", resource), err)
	case apierrors.IsNotFound(err), apierrors.IsConflict(err), apierrors.IsAlreadyExists(err),
		apierrors.IsResourceExpired(err), apierrors.IsGone(err):
		// Another writer was quicker, which every caller expects.
	default:
		l.raise(request, fmt.Sprintf("cannot %s; still trying", request), err)
	}
	return err
}

func (l *ErrorLog) has(subject string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.open[subject] != ""
}

func (l *ErrorLog) raise(subject, message string, err error) {
	l.failures.Add(1)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.open[subject] != message {
		l.open[subject] = message
		l.log.Warn(message, "error", err)
	}
}

func (l *ErrorLog) clear(subject, message string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, open := l.open[subject]; open {
		delete(l.open, subject)
		l.log.Info(message)
	}
}
