// Package kube connects to the Kubernetes API: clients, write queues and leader election. Package mirror reads through
// it, and package publish writes. None of them gives up: while the API server is away, refuses a token or lacks a CRD,
// the mirror keeps what it last saw and writes wait.
package kube

import (
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/fairlead-lb/fairlead/internal/config"
	"github.com/fairlead-lb/fairlead/internal/monitor/metrics"
	"github.com/fairlead-lb/fairlead/internal/version"
)

const (
	podNamespaceFile = "/var/run/secrets/kubernetes.io/serviceaccount/namespace"

	// RequestTimeout bounds every request but a watch, so that one that hangs is tried again.
	RequestTimeout = 30 * time.Second
)

// Client is one role's connection to the API server.
type Client struct {
	// Namespace is where Fairlead is installed.
	Namespace string
	// Manager is the field manager of writes, and the source of Events.
	Manager string
	Log     *slog.Logger
	// Errors is to be told how each request ended.
	Errors  *ErrorLog
	Builtin *Builtin
	Dynamic dynamic.Interface
	// Updates counts the changes that watches have seen.
	Updates atomic.Uint64
}

// Connect prepares a client for a role, without asking the API server anything. An empty kubeconfig means KUBECONFIG,
// else ~/.kube/config, else the pod's service account. An empty namespace means the pod's own, else metallb-system.
func Connect(role, kubeconfig, namespace string, log *slog.Logger) (*Client, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = kubeconfig
	cfg, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, fmt.Errorf(
			"found no cluster to connect to: pass --kubeconfig, set KUBECONFIG, or run the %s in a pod", role)
	}
	if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	if namespace == "" {
		namespace = ownNamespace(cfg)
	}
	c := &Client{Namespace: namespace, Manager: "fairlead-" + role, Log: log, Errors: NewErrorLog(log, cfg.Host)}
	cfg.UserAgent = c.Manager + "/" + version.String()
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
	return config.DefaultNamespace
}

func (c *Client) open(cfg *rest.Config) error {
	web, err := httpClient(cfg)
	if err != nil {
		return err
	}
	if c.Builtin, err = newBuiltin(cfg, web); err != nil {
		return err
	}
	c.Dynamic, err = dynamic.NewForConfigAndClient(cfg, web)
	return err
}

// StatusManager is the field manager of a Service's status. It tells two installs in one cluster apart.
func (c *Client) StatusManager() string {
	if c.Namespace == config.DefaultNamespace {
		return "fairlead-controller"
	}
	return "fairlead-controller." + c.Namespace
}

// Measure adds the metrics of the connection. Any goroutine may call it.
func (c *Client) Measure(page *metrics.Page) {
	page.Add(metrics.APIReachable, metrics.Bool(!c.Errors.has(connection)))
	page.Add(metrics.Updates, float64(c.Updates.Load()))
	page.Add(metrics.UpdateErrors, float64(c.Errors.failures.Load()))
}
