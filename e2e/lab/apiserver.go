package lab

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// APIServer is the lab's kube-apiserver.
type APIServer struct {
	// Kubeconfig is the path of the administrator's kubeconfig, which works on every host of the LAN.
	Kubeconfig string

	lab       *Lab
	process   *Process
	url, cert string
	auditLog  string
	// starts are the periods in which it listened but was not ready. It then denies what its RBAC rules allow.
	starts []period
}

type period struct{ from, to time.Time }

const (
	apiPort    = 6443
	adminToken = "lab-admin"
	// These groups cost time at every start, and nothing here uses them.
	unusedAPIs = "autoscaling/v1=false,autoscaling/v2=false,batch/v1=false,certificates.k8s.io/v1=false," +
		"node.k8s.io/v1=false,resource.k8s.io/v1=false,storage.k8s.io/v1=false"
)

func (l *Lab) startCluster() {
	l.t.Helper()
	etcd := l.Control.Process("etcd", "etcd", "--data-dir=etcd", "--unsafe-no-fsync",
		"--logger=zap", "--log-level=error",
		"--heartbeat-interval=20", "--election-timeout=100")
	etcd.reportedLines = 0
	etcd.Start()

	cert, key := l.writeKeys()
	a := &APIServer{
		lab:      l,
		url:      "https://" + netip.AddrPortFrom(l.Control.IPv4, apiPort).String(),
		cert:     cert,
		auditLog: filepath.Join(l.Dir, "audit.log"),
	}
	a.process = l.Control.Process("kube-apiserver", "kube-apiserver",
		"--etcd-servers=http://127.0.0.1:2379", "--advertise-address="+l.Control.IPv4.String(),
		"--tls-cert-file="+cert, "--tls-private-key-file="+key,
		"--service-account-issuer=lab", "--service-account-key-file="+key, "--service-account-signing-key-file="+key,
		"--token-auth-file="+l.WriteFile("tokens.csv", adminToken+",admin,admin,system:masters\n"),
		"--authorization-mode=RBAC", "--service-cluster-ip-range=10.96.0.0/16,fd96::/112",
		"--runtime-config="+unusedAPIs,
		"--disable-admission-plugins=DefaultStorageClass,PersistentVolumeClaimResize,RuntimeClass",
		"--enable-priority-and-fairness=false", "--endpoint-reconciler-type=none", "--profiling=false")
	if !l.options.noAudit {
		a.process.Command = append(a.process.Command, "--audit-policy-file="+l.WriteFile("audit.yaml", auditPolicy),
			"--audit-log-path="+a.auditLog, "--audit-log-maxsize=0")
	}
	// OpenShift has this plugin on. Under it the first release cannot renew a speaker's Lease.
	if l.Build.Binary == Checkout().Binary {
		a.process.Command = append(a.process.Command, "--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
	}
	a.process.Env = []string{"GOGC=400"} // trades memory for the collector's share of a start
	a.process.reportedLines = 0
	a.Kubeconfig = a.writeKubeconfig("admin", adminToken)
	l.API = a

	config := &rest.Config{
		Host: a.url, BearerToken: adminToken, TLSClientConfig: rest.TLSClientConfig{CAFile: cert},
		Dial: l.Control.dial, QPS: -1, WarningHandler: rest.NoWarnings{},
	}
	var err error
	l.Dynamic, err = dynamic.NewForConfig(config)
	l.must(err)
	config.ContentType = runtime.ContentTypeProtobuf
	l.Kube, err = kubernetes.NewForConfig(config)
	l.must(err)
	l.Wait("etcd to listen", func() error { return l.Control.reaches("127.0.0.1:2379") })
	a.Start()
}

// Start starts the API server, and waits until it is ready.
func (a *APIServer) Start() {
	l := a.lab
	l.t.Helper()
	began := time.Now()
	a.process.Start()
	l.WaitUpTo(2*Patience, "the API server to be ready", func() error {
		if !a.process.Running() {
			l.t.Fatalf("the API server has exited")
		}
		return l.Kube.CoreV1().RESTClient().Get().AbsPath("/readyz").Do(context.Background()).Error()
	})
	a.starts = append(a.starts, period{began, time.Now()})
}

// Stop kills the API server, so that connections to it are refused. etcd keeps running.
func (a *APIServer) Stop() { a.process.Kill() }

// installContext is the kubeconfig context whose namespace is Fairlead's.
const installContext = "install"

func (a *APIServer) writeKubeconfig(name, token string) string {
	a.lab.t.Helper()
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:  map[string]*clientcmdapi.Cluster{"lab": {Server: a.url, CertificateAuthority: a.cert}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {Token: token}},
		Contexts: map[string]*clientcmdapi.Context{
			"lab":          {Cluster: "lab", AuthInfo: name},
			installContext: {Cluster: "lab", AuthInfo: name, Namespace: a.lab.Namespace},
		},
		CurrentContext: "lab",
	})
	a.lab.must(err)
	return a.lab.WriteFile(fmt.Sprintf("%s-%d.kubeconfig", name, a.lab.nextSerial()), string(text))
}

// writeKeys makes one key, for serving and for signing tokens. The API server's own would be RSA, and slow to make.
func (l *Lab) writeKeys() (certPath, keyPath string) {
	l.t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	l.must(err)
	template := &x509.Certificate{
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(tokenLifetime),
		IPAddresses: []net.IP{l.Control.IPv4.AsSlice()},
		IsCA:        true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	l.must(err)
	der, err := x509.MarshalECPrivateKey(key)
	l.must(err)
	return l.WriteFile("api.crt", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}))),
		l.WriteFile("api.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
}

// Revision counts the writes that have been stored, of whatever kind.
func (a *APIServer) Revision() int {
	l := a.lab
	l.t.Helper()
	// etcd has one counter for all objects, and a list's version is its value.
	list, err := l.Kube.CoreV1().Namespaces().List(context.Background(), metav1.ListOptions{Limit: 1})
	l.must(err)
	revision, err := strconv.Atoi(list.ResourceVersion)
	l.must(err)
	return revision
}
