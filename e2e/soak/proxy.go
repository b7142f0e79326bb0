package soak

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"sync/atomic"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-lb/fairlead/e2e/lab"
)

// interceptor does with a role's request what a fault calls for. Calling pass hands it to the API server.
type interceptor func(w http.ResponseWriter, r *http.Request, pass http.HandlerFunc)

// proxy stands between one role and the API server, on that server's host. The role's own token goes through it.
type proxy struct {
	host        *lab.Host
	address     string
	tls         *tls.Config
	upstream    *httputil.ReverseProxy
	interceptor atomic.Pointer[interceptor]
	server      *http.Server
	// denied counts the answers with status 403.
	denied atomic.Int64

	mu sync.Mutex
	// watches ends when the present watches are to.
	watches context.Context
	cut     context.CancelFunc
}

var quiet = log.New(io.Discard, "", 0)

func (s *soak) putBehindProxy(r *lab.Role) *proxy {
	r.Kubeconfig = r.NewKubeconfig()
	config, err := clientcmd.LoadFromFile(r.Kubeconfig)
	s.must(err)
	cluster := config.Clusters[config.Contexts[config.CurrentContext].Cluster]
	target, err := url.Parse(cluster.Server)
	s.must(err)

	p := newProxy(s.Control, target, s.API.Certificate())
	s.must(p.open())
	s.t.Cleanup(p.close)
	cluster.Server = "https://" + p.address
	s.must(clientcmd.WriteToFile(*config, r.Kubeconfig))
	return p
}

func newProxy(host *lab.Host, target *url.URL, certificate tls.Certificate) *proxy {
	trusted := x509.NewCertPool()
	trusted.AddCert(certificate.Leaf)
	p := &proxy{host: host, address: net.JoinHostPort(target.Hostname(), "0"),
		tls: &tls.Config{Certificates: []tls.Certificate{certificate}}}
	p.watches, p.cut = context.WithCancel(context.Background())
	dial := func(ctx context.Context, network, address string) (conn net.Conn, err error) {
		err = host.Do(func() (err error) {
			conn, err = new(net.Dialer).DialContext(ctx, network, address)
			return err
		})
		return conn, err
	}
	p.upstream = &httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) },
		Transport: &http.Transport{DialContext: dial, TLSClientConfig: &tls.Config{RootCAs: trusted},
			ForceAttemptHTTP2: true},
		ModifyResponse: func(response *http.Response) error {
			if response.StatusCode == http.StatusForbidden {
				p.denied.Add(1)
			}
			return nil
		},
		// The role gets no answer that the API server did not give.
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     quiet,
	}
	return p
}

// open listens, on the same port as before.
func (p *proxy) open() error {
	return p.host.Do(func() error {
		listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", p.address)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: p, TLSConfig: p.tls.Clone(), ErrorLog: quiet}
		p.address, p.server = listener.Addr().String(), server
		go func() { _ = server.ServeTLS(listener, "", "") }() // until close
		return nil
	})
}

// close drops the role's connections and refuses new ones, as a dead API server's host does.
func (p *proxy) close() { _ = p.server.Close() }

// cutWatches ends the watches that are open.
func (p *proxy) cutWatches() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.watches, p.cut = context.WithCancel(context.Background())
}

func (p *proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if isWatch(r) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		p.mu.Lock()
		defer context.AfterFunc(p.watches, cancel)()
		p.mu.Unlock()
		r = r.WithContext(ctx)
	}
	if intercept := p.interceptor.Load(); intercept != nil {
		(*intercept)(w, r, p.upstream.ServeHTTP)
		return
	}
	p.upstream.ServeHTTP(w, r)
}

func isWatch(r *http.Request) bool { return r.URL.Query().Has("watch") }

// refuse answers as the API server does when it turns a request down.
func refuse(w http.ResponseWriter, code int32, reason metav1.StatusReason) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(int(code))
	_ = json.NewEncoder(w).Encode(metav1.Status{ // fails only if the role has gone
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Status"},
		Status:   metav1.StatusFailure, Code: code, Reason: reason, Message: "the soak turned this request down",
	})
}
