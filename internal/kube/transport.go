package kube

import (
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"
)

const (
	// A silently dead connection is given up after 8 s, where client-go takes 45 s.
	pingAfterSilence = 3 * time.Second
	pingTimeout      = 5 * time.Second
	// Dialling afresh finds a returning server sooner than TCP's doubling waits would.
	dialTimeout = 3 * time.Second
)

// httpClient differs from client-go's in its timeouts, and in reading the token file and the CA file again as soon as
// they no longer fit the server.
func httpClient(cfg *rest.Config) (*http.Client, error) {
	settings, err := cfg.TransportConfig()
	if err != nil {
		return nil, err
	}
	if file := settings.BearerTokenFile; file != "" {
		settings.BearerToken, settings.BearerTokenFile = "", ""
		settings.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	base := &reloadingTransport{settings: *settings}
	if err := base.load(); err != nil {
		return nil, err
	}
	wrapped, err := transport.HTTPWrappersForConfig(settings, base)
	return &http.Client{Transport: wrapped}, err
}

// reloadingTransport follows a rotation of the cluster's CA, which the kubelet writes into the pod's CA file.
type reloadingTransport struct {
	settings transport.Config
	current  atomic.Pointer[http.Transport]
}

func (r *reloadingTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := r.current.Load().RoundTrip(request)
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		// The caller's next try uses what the file holds now.
		err = errors.Join(err, r.load())
	}
	return response, err
}

func (r *reloadingTransport) load() error {
	// TLSConfigFor keeps what it reads in the settings, so it gets a copy.
	tlsConfig, err := transport.TLSConfigFor(new(r.settings))
	if err != nil {
		return err
	}
	fresh := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout, KeepAlive: pingAfterSilence}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfterSilence, PingTimeout: pingTimeout},
	}
	if r.settings.Proxy != nil {
		fresh.Proxy = r.settings.Proxy
	}
	if old := r.current.Swap(fresh); old != nil {
		old.CloseIdleConnections()
	}
	return nil
}
