package kube

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	"k8s.io/utils/ptr"
)

func connectTo(t *testing.T, cfg *rest.Config) *Client {
	t.Helper()
	inspector, err := NewInspector(cfg)
	if err != nil {
		t.Fatal(err)
	}
	return inspector.In("home")
}

func TestRotatedCAIsPickedUp(t *testing.T) {
	caFile := filepath.Join(t.TempDir(), "ca.crt")
	var serving atomic.Pointer[tls.Config]
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ErrorLog = slog.NewLogLogger(slog.DiscardHandler, slog.LevelError)
	server.TLS = &tls.Config{
		GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) { return serving.Load(), nil },
	}
	// rotate gives the server a new CA, and returns a function that writes that into the client's file.
	rotate := func() (trust func()) {
		chain, key, err := cert.GenerateSelfSignedCertKey("127.0.0.1", nil, nil)
		pair, pairErr := tls.X509KeyPair(chain, key)
		if err = errors.Join(err, pairErr); err != nil {
			t.Fatal(err)
		}
		serving.Store(&tls.Config{Certificates: []tls.Certificate{pair}})
		return func() {
			if err := os.WriteFile(caFile, chain, 0o600); err != nil {
				t.Fatal(err)
			}
		}
	}
	rotate()()
	server.Config.SetKeepAlivesEnabled(false)
	server.StartTLS()
	defer server.Close()
	c := connectTo(t, &rest.Config{Host: server.URL, TLSClientConfig: rest.TLSClientConfig{CAFile: caFile}})
	connects := func() (err error) {
		for range 2 {
			err = c.Delete(t.Context(), L2Statuses, "any", "1")
		}
		return err
	}
	if err := connects(); err != nil {
		t.Fatal(err)
	}
	trust := rotate()
	if connects() == nil {
		t.Fatal("the client trusts a CA that is not in its file")
	}
	trust()
	if err := connects(); err != nil {
		t.Fatalf("with the new CA in the file: %v", err)
	}
}

func TestDeleteSparesANewObjectOfTheSameName(t *testing.T) {
	var deleted, contested atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"apiVersion": "metallb.io/v1beta1", "kind": "ServiceL2StatusList",
				"items": [{"metadata": {"name": "report", "uid": "new"}}]}`)
			return
		}
		var options metav1.DeleteOptions
		if err := json.NewDecoder(r.Body).Decode(&options); err != nil {
			t.Error(err)
		}
		if p := options.Preconditions; contested.Swap(false) || p != nil && ptr.Deref(p.UID, "new") != "new" {
			w.WriteHeader(http.StatusConflict)
			return
		}
		deleted.Store(true)
	}))
	defer server.Close()
	c := connectTo(t, &rest.Config{Host: server.URL})
	contested.Store(true)
	if c.Delete(t.Context(), L2Statuses, "report", "new") == nil {
		t.Error("a delete that lost a race counts as done, and so is not tried again")
	}
	for _, uid := range []string{"old", "new"} {
		if err := c.Delete(t.Context(), L2Statuses, "report", uid); err != nil || deleted.Load() != (uid == "new") {
			t.Errorf("deleting the %s object: deleted is %t, error %v", uid, deleted.Load(), err)
		}
	}
}
