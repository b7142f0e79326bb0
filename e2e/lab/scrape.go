package lab

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// MetricsPort is the roles' default.
const MetricsPort = 7472

// Scrape is what one scrape gave: each series' value, by its name and sorted labels as in up{a="1", b="2"}.
type Scrape map[string]float64

// Scrape gets the role's metrics from the default port, with Prometheus's own parser.
func (r *Role) Scrape() (Scrape, error) {
	text, err := r.Metrics(MetricsPort)
	if err != nil {
		return nil, err
	}
	return parseScrape(text)
}

// Metrics gets the text of the role's metrics from a port, with the administrator's token.
func (r *Role) Metrics(port uint16) (string, error) {
	status, text, err := r.getSecurely(port, adminToken, &tls.Config{InsecureSkipVerify: true})
	if errors.Is(err, http.ErrSchemeMismatch) { // as from an earlier release
		return r.host.Get(netip.AddrPortFrom(r.host.IPv4, port), "/metrics")
	}
	if err == nil && status != http.StatusOK {
		err = fmt.Errorf("%s: %s", http.StatusText(status), text)
	}
	return text, err
}

// Writes counts the requests to change objects that the API server has had from anyone, among those whose series in its
// metrics has a part, such as resource="events".
func (a *APIServer) Writes(part string) (count float64) {
	a.lab.t.Helper()
	text, err := a.lab.Kube.CoreV1().RESTClient().Get().AbsPath("/metrics").DoRaw(context.Background())
	a.lab.must(err)
	scrape, err := parseScrape(string(text))
	a.lab.must(err)
	for _, verb := range []string{"POST", "PUT", "PATCH", "APPLY", "DELETE"} {
		for _, series := range scrape.Matching("apiserver_request_total{", part, `verb="`+verb+`"`) {
			count += scrape[series]
		}
	}
	return count
}

func parseScrape(text string) (Scrape, error) {
	decoder := expfmt.SampleDecoder{
		Dec:  expfmt.NewDecoder(strings.NewReader(text), expfmt.NewFormat(expfmt.TypeTextPlain)),
		Opts: &expfmt.DecodeOptions{},
	}
	scrape := Scrape{}
	for {
		var samples model.Vector
		if err := decoder.Decode(&samples); errors.Is(err, io.EOF) {
			return scrape, nil
		} else if err != nil {
			return nil, err
		}
		for _, sample := range samples {
			series := sample.Metric.String()
			if _, repeated := scrape[series]; repeated {
				return nil, fmt.Errorf("%s is there twice", series)
			}
			scrape[series] = float64(sample.Value)
		}
	}
}

// Matching returns, in order, the series that have all the parts.
func (s Scrape) Matching(parts ...string) (found []string) {
	for series := range s {
		if containsAll(series, parts) {
			found = append(found, series)
		}
	}
	slices.Sort(found)
	return found
}

// ScrapeSecurely asks for the role's metrics over HTTPS, and returns the answer whatever its status.
func (r *Role) ScrapeSecurely(token string, config *tls.Config) (status int, body string, err error) {
	return r.getSecurely(MetricsPort, token, config)
}

func (r *Role) getSecurely(port uint16, token string, config *tls.Config) (status int, body string, err error) {
	request, err := http.NewRequest(http.MethodGet,
		"https://"+netip.AddrPortFrom(r.host.IPv4, port).String()+"/metrics", nil)
	if err != nil {
		return 0, "", err
	}
	request.Header.Set("Authorization", "Bearer "+token)
	client := http.Client{Timeout: Patience / 3,
		Transport: &http.Transport{DialContext: r.host.dial, DisableKeepAlives: true, TLSClientConfig: config}}
	response, err := client.Do(request)
	if err != nil {
		return 0, "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	return response.StatusCode, string(text), err
}
