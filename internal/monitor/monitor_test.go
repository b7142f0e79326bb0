package monitor

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"k8s.io/client-go/util/cert"
)

func get(handler http.Handler, path, authorization string) int {
	request, answer := httptest.NewRequest(http.MethodGet, path, nil), httptest.NewRecorder()
	request.Header.Set("Authorization", authorization)
	handler.ServeHTTP(answer, request)
	return answer.Code
}

func TestProbesFollowTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := New()
		expect := func(when string, live, ready int) {
			t.Helper()
			gotLive, gotReady := get(m.probes(), "/healthz", ""), get(m.probes(), "/readyz", "")
			if gotLive != live || gotReady != ready {
				t.Errorf("%s: /healthz gives %d, and /readyz %d", when, gotLive, gotReady)
			}
		}
		time.Sleep(time.Hour)
		expect("waiting for the API server", 200, 503)
		m.Beat()
		m.MarkReady()
		time.Sleep(stuckAfter)
		expect("busy", 200, 200)
		time.Sleep(time.Second)
		expect("stuck", 503, 503)
		if code := get(http.HandlerFunc(m.scrape), "/metrics", ""); code != 503 {
			t.Errorf("a scrape of a stuck loop gives %d", code)
		}
		m.Beat()
		expect("recovered", 200, 200)
		m.Rest()
		time.Sleep(time.Hour)
		expect("standing by", 200, 200)
	})
}

func TestGuard(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reviews, allowed, outage := 0, true, error(nil)
		guarded := newGuard(func(_ context.Context, token, _ string) (string, bool, error) {
			if reviews++; token != "good" {
				return "", false, outage
			}
			return "prometheus", allowed, outage
		}).protect(func(http.ResponseWriter, *http.Request) {})
		expect := func(what, authorization string, code, moreReviews int) {
			t.Helper()
			before := reviews
			if got := get(guarded, "/metrics", authorization); got != code || reviews-before != moreReviews {
				t.Errorf("%s: got %d after %d reviews", what, got, reviews-before)
			}
		}
		expect("no token", "", 401, 0)
		expect("a password", "Basic good", 401, 0)
		expect("a bad token", "Bearer bad", 401, 1)
		expect("a good token", "Bearer good", 200, 1)
		expect("again", "bearer good", 200, 0)

		time.Sleep(trustFor)
		outage = errors.New("no route")
		expect("a known token in an outage", "Bearer good", 200, 1)
		expect("another in an outage", "Bearer bad", 503, 1)
		time.Sleep(trustInOutage)
		expect("a long outage", "Bearer good", 503, 1)
		outage = nil
		expect("after it", "Bearer good", 200, 1)

		time.Sleep(trustFor)
		for i := range reviewBurst {
			expect("one of many bad tokens", fmt.Sprint("Bearer ", i), 401, 1)
		}
		expect("one too many", "Bearer bad", 429, 0)
		expect("a known token meanwhile", "Bearer good", 200, 0)

		time.Sleep(trustFor)
		allowed = false
		expect("revoked", "Bearer good", 403, 1)
		outage = errors.New("no route")
		expect("revoked, and then an outage", "Bearer good", 503, 1)
	})
}

func TestCertificateFollowsItsFiles(t *testing.T) {
	var log strings.Builder
	files := &certFiles{dir: t.TempDir(), log: slog.New(slog.NewTextHandler(&log, nil))}
	write := func(name string, content []byte) {
		if err := os.WriteFile(filepath.Join(files.dir, name), content, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	expect := func(host string) {
		t.Helper()
		got, err := files.load()
		if (err != nil) != (host == "") || err == nil && !slices.Contains(got.Leaf.DNSNames, host) {
			t.Fatalf("want the certificate of %q, got the error %v", host, err)
		}
	}
	last := ""
	expect(last)
	for _, host := range []string{"first", "renewed"} {
		chain, key, err := cert.GenerateSelfSignedCertKey(host, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		write("tls.crt", chain)
		expect(last)
		write("tls.key", key)
		expect(host)
		last = host
	}
	if strings.Count(log.String(), "\n") != 2 {
		t.Errorf("want one warning for each spell without a good pair, got:\n%s", &log)
	}
}
