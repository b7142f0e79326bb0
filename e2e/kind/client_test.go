//go:build kind

package kind

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"
)

// createService makes a LoadBalancer Service for the backends, with more fields of its spec in YAML's flow style.
func (c *cluster) createService(name string, spec ...string) {
	c.Helper()
	c.apply(fmt.Sprintf(`{apiVersion: v1, kind: Service, metadata: {name: %s, labels: {story: "true"}},
  spec: {type: LoadBalancer, selector: {app: web}, ports: [{port: 80, targetPort: 8080}], %s}}`,
		name, strings.Join(spec, ", ")))
}

const dualStack = "ipFamilyPolicy: RequireDualStack"

// addresses waits until a Service has some.
func (c *cluster) addresses(service string) (addresses []string) {
	c.Helper()
	c.wait("an address for "+service, func() error {
		if addresses = c.fields("{.status.loadBalancer.ingress[*].ip}", "service", service); len(addresses) == 0 {
			return errors.New("it is pending")
		}
		return nil
	})
	return addresses
}

func readyCondition(service string) []string {
	return []string{"get", "service", service, `--output=jsonpath={.status.conditions[?(@.type=="fairlead.io/Ready")]}`}
}

// owner waits until one node reports that it announces a Service.
func (c *cluster) owner(service string) string {
	c.Helper()
	var nodes []string
	c.wait("one owner of "+service, func() error {
		nodes = c.fields("{.items[*].status.node}", inFairlead,
			"servicel2statuses", "--selector=metallb.io/service-name="+service)
		if len(nodes) != 1 {
			return fmt.Errorf("its owners are %v", nodes)
		}
		return nil
	})
	return nodes[0]
}

// page is what a backend says.
type page struct{ node, client string }

type connection struct {
	net.Conn
	reader *bufio.Reader
}

func dial(address string, timeout time.Duration) (*connection, error) {
	conn, err := net.DialTimeout("tcp", net.JoinHostPort(address, "80"), timeout)
	if err != nil {
		return nil, err
	}
	return &connection{conn, bufio.NewReader(conn)}, nil
}

// get asks over this very connection. net/http's client would quietly open another.
func (c *connection) get() (page, error) {
	if err := c.SetDeadline(time.Now().Add(waitLimit / 4)); err != nil {
		return page{}, err
	}
	if _, err := io.WriteString(c, "GET / HTTP/1.1\r\nHost: web\r\n\r\n"); err != nil {
		return page{}, err
	}
	response, err := http.ReadResponse(c.reader, nil)
	if err != nil {
		return page{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	node, client, _ := strings.Cut(strings.TrimSpace(string(body)), " ")
	return page{node, client}, err
}

func fetch(address string, timeout time.Duration) (page, error) {
	conn, err := dial(address, timeout)
	if err != nil {
		return page{}, err
	}
	defer conn.Close()
	return conn.get()
}

// mustServe waits until Fairlead calls a Service ready and each of its addresses gives a page, and returns those.
// The condition matters: a neighbour entry from an earlier story could bring a page that nobody announces.
func (c *cluster) mustServe(service string) (pages []page) {
	c.Helper()
	c.waitFor(readyCondition(service), `"status":"True"`)
	for _, address := range c.addresses(service) {
		c.wait("a page from "+address, func() error {
			page, err := fetch(address, time.Second)
			if err == nil {
				pages = append(pages, page)
			}
			return err
		})
	}
	return pages
}

// keepTalking keeps ten connections to each of a Service's addresses busy while something happens. None may break.
func (c *cluster) keepTalking(service string, happen func()) {
	c.Helper()
	var connections []*connection
	for _, address := range c.addresses(service) {
		for range 10 {
			conn, err := dial(address, waitLimit)
			c.must(err)
			defer conn.Close()
			connections = append(connections, conn)
		}
	}
	over, result := make(chan struct{}), make(chan error, 1)
	go func() { result <- talk(connections, over) }()
	func() {
		defer close(over)
		happen()
	}()
	c.must(<-result)
}

func talk(connections []*connection, over <-chan struct{}) error {
	for last := false; !last; {
		select {
		case <-over:
			last = true
		case <-time.After(100 * time.Millisecond):
		}
		for _, conn := range connections {
			if _, err := conn.get(); err != nil {
				return fmt.Errorf("a connection to %s broke: %w", conn.RemoteAddr(), err)
			}
		}
	}
	return nil
}
