package diagnose

import (
	"context"
	"fmt"
	"iter"
	"strings"
	"testing"
	"time"

	"github.com/fairlead-lb/fairlead/internal/kube"
)

// follow returns a function that waits until a status, or an error in its place, has some text.
func follow(t *testing.T, c *cluster) func(want string) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	next, stop := iter.Pull2(Follow(ctx, c.api, Target{}))
	t.Cleanup(func() { stop(); cancel() })
	return func(want string) {
		t.Helper()
		var got string
		for !strings.Contains(got, want) {
			s, err, more := next()
			if !more {
				t.Fatalf("it ended with %s, and never had %q", got, want)
			}
			if got = fmt.Sprint(err); err == nil {
				got = fmt.Sprintf("%+v", s.Status(""))
			}
		}
	}
}

func TestChangesComeByWatches(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.forbid("list secrets")
	await := follow(t, c)
	await("Healthy:true")
	once := c.listed()
	for i := range 10 {
		name, address := fmt.Sprint("web", i), fmt.Sprint("10.0.0.20", i)
		c.apply(announced(name, address)...)
		await(address + " is announced")
	}
	c.apply(node("elm", ""), rolePod("speaker", "elm", "terminated: {exitCode: 3}"))
	await("exit code 3")
	c.delete(node("elm", ""), service("web0", "10.0.0.200", ""))
	await("Assigned:9")
	c.apply(daemonSet("", "observedGeneration: 1"), lease(kube.LeaderLease, "successor", time.Hour))
	await("Controller:successor")
	// Each watch begins with a list of its own.
	if lists := c.listed(); lists > 2*once {
		t.Errorf("it has made %d lists, where one look takes %d", lists, once)
	}
}

func TestALeaseThatRunsOutIsNoticedWithNoEvent(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	await := follow(t, c)
	await("Healthy:true")
	c.apply(speakerLease("birch", 0), lease(kube.LeaderLease, "leader", 0))
	await("Problems:[no controller is running 1 speaker is not running]")
	c.apply(speakerLease("birch", time.Hour), lease(kube.LeaderLease, "leader", time.Hour))
	await("Healthy:true")
}

func TestUserWhoMayNotWatchPolls(t *testing.T) {
	t.Parallel()
	c := newCluster(t)
	c.forbid("watch services")
	await := follow(t, c)
	await("Healthy:true")
	for _, address := range []string{"10.0.0.200", "10.0.0.201"} {
		c.apply(announced("web", address)...)
		await(address + " is announced")
	}
	c.forbid("list services")
	await("you may not list services")
}

func TestANewClassIsFollowed(t *testing.T) {
	t.Parallel()
	c := newCluster(t, service("shop", "10.0.0.200", "loadBalancerClass: front"))
	await := follow(t, c)
	await("Services:[]")
	c.apply(strings.Replace(deployment(""), "image:", "args: [--lb-class=front], image:", 1))
	await("Services:[{Namespace:default Name:shop")
}
