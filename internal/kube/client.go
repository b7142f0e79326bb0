// Package kube is the roles' side of the Kubernetes API: a mirror of the objects that they decide from, and writers
// for what they report. It never gives up and never forgets: while the API server is away, refuses a token or lacks
// a CRD, the mirror keeps what it last saw and writes wait.
package kube

import (
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/transport"

	"github.com/fairlead-lb/fairlead/internal/version"
)

const (
	// defaultNamespace is the one that MetalLB users' files name.
	defaultNamespace = "metallb-system"
	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

	// A silently dead connection is given up after 8 s, where client-go takes 45 s.
	pingAfterSilence = 3 * time.Second
	pingTimeout      = 5 * time.Second
	// Dialling afresh finds a returning server sooner than TCP's doubling waits would.
	dialTimeout = 3 * time.Second
	// requestTimeout bounds every request but a watch, so that one that hangs is tried again.
	requestTimeout = 30 * time.Second
)

// Client is one role's connection to the API server.
type Client struct {
	// Namespace is where Fairlead is installed.
	Namespace string

	manager  string // the field manager, and the source of Events
	log      *slog.Logger
	troubles *troubles
	builtin  *Builtin
	dynamic  dynamic.Interface

	// updates counts the changes that the feeds have seen.
	updates atomic.Uint64
}

// Connect prepares a client for a role, without asking the API server anything. An empty kubeconfig means KUBECONFIG,
// else ~/.kube/config, else the pod's service account. An empty namespace means the pod's own, else metallb-system.
func Connect(role, kubeconfig, namespace string, log *slog.Logger) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf("found no cluster to connect to: pass --kubeconfig, set KUBECONFIG, or run the %s in a pod", role)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if namespace == "" {
		namespace = ownNamespace(cfg)
	}
	c := &Client{Namespace: namespace, manager: "fairlead-" + role, log: log, troubles: newTroubles(log, cfg.Host)}
	cfg.UserAgent = c.manager + "/" + version.String()
	// The write queues bound how much is in flight, and the server's own fairness rules do the rest.
	cfg.QPS = -1
	cfg.WarningHandler = rest.NoWarnings{}
	if err := c.open(cfg); err != nil {
		return nil, fmt.Errorf("setting up the connection to %s: %w", cfg.Host, err)
	}
	return c, nil
}

func ownNamespace(cfg *rest.Config) string {
	inPod := strings.HasPrefix(cfg.BearerTokenFile, strings.TrimSuffix(podNamespaceFile, "namespace"))
	if text, err := os.ReadFile(podNamespaceFile); err == nil && inPod {
		return strings.TrimSpace(string(text))
	}
	return defaultNamespace
}

func (c *Client) open(cfg *rest.Config) error {
	web, err := httpClient(cfg)
	if err != nil {
		return err
	}
	if c.builtin, err = newBuiltin(cfg, web); err != nil {
		return err
	}
	c.dynamic, err = dynamic.NewForConfigAndClient(cfg, web)
	return err
}

// httpClient differs from client-go's in its timeouts, and in reading the token file again as soon as the token is
// refused.
func httpClient(cfg *rest.Config) (*http.Client, error) {
	settings, err := cfg.TransportConfig()
	if err != nil {
		return nil, err
	}
	if file := settings.BearerTokenFile; file != "" {
		settings.BearerToken, settings.BearerTokenFile = "", ""
		settings.Wrap(transport.ResettableTokenSourceWrapTransport(transport.NewCachedFileTokenSource(file)))
	}
	tlsConfig, err := transport.TLSConfigFor(settings)
	if err != nil {
		return nil, err
	}
	base := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout, KeepAlive: pingAfterSilence}).DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 32,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: pingAfterSilence, PingTimeout: pingTimeout},
	}
	if settings.Proxy != nil {
		base.Proxy = settings.Proxy
	}
	wrapped, err := transport.HTTPWrappersForConfig(settings, base)
	return &http.Client{Transport: wrapped}, err
}
