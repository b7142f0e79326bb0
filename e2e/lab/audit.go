package lab

import (
	"bytes"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"
)

const auditPolicy = `apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- {level: Metadata, userGroups: ["system:serviceaccounts"]}
`

// Request is a request that a ServiceAccount made, as the API server's audit log has it.
type Request struct {
	Time            time.Time
	Account         string // controller or speaker
	Verb            string
	Group, Resource string // a subresource follows a slash; a request for no resource has its path here
	Namespace, Name string
	Code            int  // the HTTP status of the answer
	Denied          bool // by RBAC, or by the speakers' admission policy
}

// IsWrite reports whether the request was meant to change something.
func (r Request) IsWrite() bool {
	return !slices.Contains([]string{"get", "list", "watch"}, r.Verb) && !strings.HasSuffix(r.Resource, "reviews")
}

type auditEvent struct {
	RequestReceivedTimestamp time.Time
	Verb, RequestURI         string
	User                     struct{ Username string }
	ObjectRef                *struct{ APIGroup, Resource, Subresource, Namespace, Name string }
	ResponseStatus           struct {
		Code    int
		Message string
	}
	Annotations map[string]string
}

func (e auditEvent) request() Request {
	r := Request{
		Time:     e.RequestReceivedTimestamp,
		Account:  e.User.Username[strings.LastIndex(e.User.Username, ":")+1:],
		Verb:     e.Verb,
		Resource: e.RequestURI,
		Code:     e.ResponseStatus.Code,
		Denied: e.Annotations["authorization.k8s.io/decision"] == "forbid" ||
			strings.Contains(e.ResponseStatus.Message, ".speaker' denied request"),
	}
	if o := e.ObjectRef; o != nil {
		r.Group, r.Namespace, r.Name = o.APIGroup, o.Namespace, o.Name
		r.Resource = strings.TrimSuffix(o.Resource+"/"+o.Subresource, "/")
	}
	return r
}

// Requests returns the roles' requests so far, less those denied by an API server that had yet to load its RBAC rules.
func (a *APIServer) Requests() (requests []Request) {
	a.lab.t.Helper()
	log, err := os.ReadFile(a.auditLog)
	if !errors.Is(err, fs.ErrNotExist) {
		a.lab.must(err)
	}
	for line := range bytes.Lines(log) {
		var event auditEvent
		if json.Unmarshal(line, &event) != nil {
			continue // it is being written, or the server was killed in the middle of it
		}
		r := event.request()
		starting := slices.ContainsFunc(a.starts, func(p period) bool {
			return r.Time.After(p.from) && r.Time.Before(p.to)
		})
		if !r.Denied || !starting {
			requests = append(requests, r)
		}
	}
	return requests
}

// closeAudit records the requests for the audit of the whole suite, and fails the test if one was denied.
func (a *APIServer) closeAudit() {
	if a.lab.options.expectDenials {
		return
	}
	requests := a.Requests()
	a.lab.must(recordRequests(requests))
	if i := slices.IndexFunc(requests, func(r Request) bool { return r.Denied }); i >= 0 {
		a.lab.t.Fatalf("the API server denied a request: %+v", requests[i])
	}
}
