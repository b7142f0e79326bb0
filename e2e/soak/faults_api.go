package soak

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"path"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

func (s *soak) stopAPIServer() (undo func()) {
	s.API.Stop()
	for _, r := range s.roles() {
		r.proxy.close()
	}
	return func() {
		// The roles are to meet the server while it is still starting, too.
		for _, r := range s.roles() {
			s.must(r.proxy.open())
		}
		s.API.Start()
	}
}

func (s *soak) stopEtcd() (undo func()) {
	etcd := s.API.Etcd()
	etcd.Kill()
	return etcd.Start
}

// some picks the roles that a fault hits: all of them in a short run, else any but none.
func (s *soak) some() (chosen []*role) {
	leader, _ := s.leader()
	everyone := s.Duration == 0 || s.random.IntN(2) == 0
	for _, r := range s.speakers {
		if s.random.IntN(2) == 0 || everyone {
			chosen = append(chosen, r)
		}
	}
	if s.random.IntN(2) == 0 || everyone || chosen == nil {
		chosen = append(chosen, s.controllers...)
	}
	for _, r := range chosen {
		s.journal.note("it hits %s; %s leads", r.name, leader.name)
	}
	return chosen
}

// intercept passes the roles' API requests through an interceptor.
func intercept(roles []*role, m interceptor) (undo func()) {
	for _, r := range roles {
		r.proxy.interceptor.Store(&m)
	}
	return func() {
		for _, r := range roles {
			r.proxy.interceptor.Store(nil)
		}
	}
}

// waitCount keeps a fault that nothing ran into from passing for one that was survived.
func (s *soak) waitCount(what string, count func() int64, least int64) {
	s.wait(what, func() error {
		if n := count(); n < least {
			return fmt.Errorf("there were %d of %d", n, least)
		}
		return nil
	})
}

// interceptWrites leaves reads alone. Half the time it leaves the Leases alone too, so that no Lease expires.
func (s *soak) interceptWrites(m interceptor) (undo func()) {
	var count atomic.Int64
	spareLeases := s.Duration == 0 || s.random.IntN(2) == 0
	s.journal.note("sparing the Leases: %t", spareLeases)
	undo = intercept(s.some(), func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		if r.Method == http.MethodGet || spareLeases && strings.Contains(r.URL.Path, "/leases") {
			pass(w, r)
			return
		}
		count.Add(1)
		m(w, r, pass)
	})
	s.waitCount("writes to intercept", count.Load, 10)
	return undo
}

// refuseWrites answers as admission control, a failing server or a balancer in front of it would. A write that times
// out has been stored all the same.
func (s *soak) refuseWrites() (undo func()) {
	return s.interceptWrites(func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		switch rand.IntN(5) {
		case 0:
			refuse(w, http.StatusForbidden, metav1.StatusReasonForbidden)
		case 1:
			refuse(w, http.StatusUnprocessableEntity, metav1.StatusReasonInvalid)
		case 2:
			refuse(w, http.StatusInternalServerError, metav1.StatusReasonInternalError)
		case 3:
			refuse(w, http.StatusUnauthorized, metav1.StatusReasonUnauthorized)
		case 4:
			pass(httptest.NewRecorder(), r)
			refuse(w, http.StatusGatewayTimeout, metav1.StatusReasonTimeout)
		}
	})
}

// throttleWrites does as the server's fairness rules do: it turns most writes away, and has the rest queue.
func (s *soak) throttleWrites() (undo func()) {
	return s.interceptWrites(func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		if rand.IntN(3) > 0 {
			w.Header().Set("Retry-After", "1")
			refuse(w, http.StatusTooManyRequests, metav1.StatusReasonTooManyRequests)
		} else if sleep(r.Context(), rand.N(2*time.Second)) {
			pass(w, r)
		}
	})
}

// contestWrites has another client get to a Service first. Other writes get a conflict with no change behind it, as
// admission control can give.
func (s *soak) contestWrites() (undo func()) {
	return s.interceptWrites(func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		object, isStatus := strings.CutSuffix(r.URL.Path, "/status")
		if isStatus && strings.Contains(object, "/services/") && rand.IntN(2) == 0 {
			// If this fails the Service has gone, which is a conflict too.
			_ = s.churn.patch(r.Context(), path.Base(object), `{"metadata":{"annotations":{"soak.test/rival":"%d"}}}`,
				rand.Int())
			pass(w, r)
			return
		}
		refuse(w, http.StatusConflict, metav1.StatusReasonConflict)
	})
}

// expireWatches ends the watches, and has the API server find each new one too old. Some lists take as long as the
// fault, so that a role sees one kind of object change while another stands still.
func (s *soak) expireWatches() (undo func()) {
	var expired atomic.Int64
	over, end := context.WithCancel(context.Background())
	roles := s.some()
	slow := []string{"services", "endpointslices", "ipaddresspools", "statuses", "leases"}[s.random.IntN(5)]
	s.journal.note("lists of %s hang", slow)
	stop := intercept(roles, func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc) {
		switch {
		case isWatch(r):
			query := r.URL.Query()
			query.Set("resourceVersion", "1")
			query.Set("timeoutSeconds", "1")
			r.URL.RawQuery = query.Encode()
			answer := httptest.NewRecorder()
			pass(answer, r)
			expired.Add(1)
			if !bytes.Contains(answer.Body.Bytes(), []byte("too old resource version")) {
				// A server that is as new as its store remembers everything. Expiry has this form too.
				refuse(w, http.StatusGone, metav1.StatusReasonExpired)
				return
			}
			w.Header().Set("Content-Type", answer.Header().Get("Content-Type"))
			w.WriteHeader(answer.Code)
			_, _ = io.Copy(w, answer.Body) // fails only if the role has gone
			return
		case r.Method == http.MethodGet && strings.HasSuffix(r.URL.Path, slow):
			<-over.Done()
		}
		pass(w, r)
	})
	s.t.Cleanup(end)
	for _, r := range roles {
		r.proxy.cutWatches()
	}
	s.waitCount("watches to expire", expired.Load, 10)
	return func() {
		stop()
		end()
	}
}

func (s *soak) revokeRBAC() (undo func()) {
	rbac := schema.GroupVersion{Group: "rbac.authorization.k8s.io", Version: "v1"}
	accounts := [][]string{{"controller", "speaker"}, {"controller"}, {"speaker"}}[s.choice(3)]
	var bindings []removed
	for _, account := range accounts {
		bindings = append(bindings,
			s.remove(s.Dynamic.Resource(rbac.WithResource("clusterrolebindings")), s.Namespace+":"+account))
		if s.choice(2) == 0 {
			bindings = append(bindings,
				s.remove(s.Dynamic.Resource(rbac.WithResource("rolebindings")).Namespace(s.Namespace), account))
		}
	}
	denials := func() (count int64) {
		for _, r := range s.roles() {
			count += r.proxy.denied.Load()
		}
		return count
	}
	before := denials()
	s.waitCount("denials", func() int64 {
		// A watch is authorized only when it begins.
		count := denials() - before
		for _, r := range s.roles() {
			if count < 5 {
				r.proxy.cutWatches()
			}
		}
		return count
	}, 5)
	return func() { s.restore(bindings) }
}

// choice draws a number below n. A short run always gets 0, which is for the worst case.
func (s *soak) choice(n int) int {
	if s.Duration == 0 {
		return 0
	}
	return s.random.IntN(n)
}

func (s *soak) deleteCRDs() (undo func()) {
	client := s.Dynamic.Resource(schema.GroupVersionResource{
		Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions",
	})
	list, err := client.List(context.Background(), metav1.ListOptions{})
	s.must(err)
	var crds []removed
	everyone, one := s.choice(2) == 0, s.random.IntN(len(list.Items))
	for i, crd := range list.Items {
		if s.random.IntN(3) == 0 || everyone || i == one {
			crds = append(crds, s.remove(client, crd.GetName()))
		}
	}
	for _, crd := range crds {
		s.wait(crd.object.GetName()+" to go", func() error {
			_, err := client.Get(context.Background(), crd.object.GetName(), metav1.GetOptions{})
			if !apierrors.IsNotFound(err) {
				return errors.Join(errors.New("it is there"), err)
			}
			return nil
		})
	}
	return func() {
		// A role that starts now knows no advertisement, so a pool that is edited now is rightly remembered without
		// one.
		s.churn.pause()
		s.restore(crds)
		s.wait("the configuration to be applied again", func() error {
			_, err := s.TryKubectl(standingConfig, "--namespace", s.Namespace, "apply", "-f", "-")
			return err
		})
	}
}

// removed is an object that a fault has deleted.
type removed struct {
	client dynamic.ResourceInterface
	object *unstructured.Unstructured
}

func (s *soak) remove(client dynamic.ResourceInterface, name string) removed {
	object, err := client.Get(context.Background(), name, metav1.GetOptions{})
	s.must(err)
	s.journal.note("deleting %s %s", object.GetKind(), name)
	s.must(client.Delete(context.Background(), name, metav1.DeleteOptions{}))
	return removed{client, object}
}

func (s *soak) restore(objects []removed) {
	for _, r := range objects {
		r.object.SetResourceVersion("")
		_, err := r.client.Create(context.Background(), r.object, metav1.CreateOptions{})
		s.must(err)
	}
}
