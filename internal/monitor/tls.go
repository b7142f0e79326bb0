package monitor

import (
	"crypto/tls"
	"fmt"
	"log/slog"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/client-go/util/cert"
)

// Security says how to serve metrics over HTTPS, and to whom.
type Security struct {
	// CertDir holds tls.crt and tls.key. If it is empty, the certificate is self-signed.
	CertDir    string
	MinVersion uint16
	Ciphers    []uint16
	Curves     []tls.CurveID
	Review     Review
}

func (s *Security) config(log *slog.Logger) *tls.Config {
	load := sync.OnceValues(selfSigned)
	if s.CertDir != "" {
		load = (&certFiles{dir: s.CertDir, log: log}).load
		_, _ = load() // to warn now, rather than at the first scrape
	}
	return &tls.Config{
		MinVersion: s.MinVersion, CipherSuites: s.Ciphers, CurvePreferences: s.Curves,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return load() },
	}
}

func selfSigned() (*tls.Certificate, error) {
	chain, key, err := cert.GenerateSelfSignedCertKey("fairlead", nil, nil)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	return &pair, err
}

// certFiles reads a certificate at every handshake, so that a renewed one is used at once.
type certFiles struct {
	dir string
	log *slog.Logger

	mu      sync.Mutex
	good    *tls.Certificate
	failing bool
}

// load returns the last pair that it could read while the files are missing, or one is newer than the other.
func (c *certFiles) load() (*tls.Certificate, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	pair, err := tls.LoadX509KeyPair(filepath.Join(c.dir, "tls.crt"), filepath.Join(c.dir, "tls.key"))
	if err == nil {
		c.good = &pair
	} else if !c.failing {
		c.log.Warn("cannot read the certificate for metrics; put tls.crt and tls.key in --metrics-cert-dir",
			"error", err)
	}
	if c.failing = err != nil; c.good == nil {
		return nil, err
	}
	return c.good, nil
}

// SetTLS sets the version, ciphers and curves from the values of their flags.
func (s *Security) SetTLS(version string, ciphers, curves []string) error {
	switch version {
	case "VersionTLS13", "1.3", "":
		s.MinVersion = tls.VersionTLS13
	case "VersionTLS12", "1.2":
		s.MinVersion = tls.VersionTLS12
	default:
		return fmt.Errorf("--tls-min-version %q is not known: use VersionTLS12 or VersionTLS13", version)
	}
	suites := tls.CipherSuites()
	for _, name := range ciphers {
		i := slices.IndexFunc(suites, func(suite *tls.CipherSuite) bool {
			return suite.Name == strings.TrimSpace(name)
		})
		if i < 0 {
			return fmt.Errorf("--tls-cipher-suites: %q is unknown or insecure: use names like "+
				"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", name)
		}
		s.Ciphers = append(s.Ciphers, suites[i].ID)
	}
	known := []tls.CurveID{tls.X25519MLKEM768, tls.X25519, tls.CurveP256, tls.CurveP384, tls.CurveP521}
	for _, name := range curves {
		i := slices.IndexFunc(known, func(id tls.CurveID) bool {
			return slices.Contains([]string{id.String(), strconv.Itoa(int(id))}, strings.TrimSpace(name))
		})
		if i < 0 {
			return fmt.Errorf("--tls-curve-preferences: %q is not known: use some of %v, or their numbers", name, known)
		}
		s.Curves = append(s.Curves, known[i])
	}
	return nil
}
