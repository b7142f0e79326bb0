package monitor

import (
	"context"
	"crypto/sha256"
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// trustFor is how long an allowed token works before it is reviewed again.
	trustFor = time.Minute
	// trustInOutage is how long it works while reviews fail. Metrics matter most during an outage of the API server.
	trustInOutage = 15 * time.Minute
	reviewTimeout = 3 * time.Second
	// A scraper needs one review a minute. These limits bound the load that unknown tokens put on the API server.
	reviewsPerSecond, reviewBurst = 2, 10
)

// Review asks who holds a token, and whether they may get a path. The user is empty if the token is no good.
type Review func(ctx context.Context, token, path string) (user string, allowed bool, err error)

// guard lets through the requests whose bearer token passes a review.
type guard struct {
	review  Review
	limiter *rate.Limiter

	mu sync.Mutex
	// allowedAt is by the digest of the token.
	allowedAt map[[sha256.Size]byte]time.Time
}

func newGuard(review Review) *guard {
	return &guard{
		review: review, limiter: rate.NewLimiter(reviewsPerSecond, reviewBurst),
		allowedAt: map[[sha256.Size]byte]time.Time{},
	}
}

func (g *guard) protect(next http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		code, why := g.authorize(r)
		if code == http.StatusOK {
			next(w, r)
			return
		}
		if code == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", "Bearer")
		}
		http.Error(w, why, code)
	}
}

func (g *guard) authorize(r *http.Request) (code int, why string) {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if token = strings.TrimSpace(token); !strings.EqualFold(scheme, "Bearer") || token == "" {
		return http.StatusUnauthorized, "send a bearer token that the API server accepts"
	}
	digest := sha256.Sum256([]byte(token))
	if g.allowedWithin(digest, trustFor) {
		return http.StatusOK, ""
	}
	code, why = g.reviewToken(r, token)
	if code == http.StatusServiceUnavailable || code == http.StatusTooManyRequests {
		if g.allowedWithin(digest, trustInOutage) {
			return http.StatusOK, ""
		}
		return code, why
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.allowedAt, func(d [sha256.Size]byte, at time.Time) bool {
		return d == digest || time.Since(at) > trustInOutage
	})
	if code == http.StatusOK {
		g.allowedAt[digest] = time.Now()
	}
	return code, why
}

func (g *guard) allowedWithin(digest [sha256.Size]byte, period time.Duration) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	at, found := g.allowedAt[digest]
	return found && time.Since(at) < period
}

func (g *guard) reviewToken(r *http.Request, token string) (code int, why string) {
	if !g.limiter.Allow() {
		return http.StatusTooManyRequests, "too many new tokens at once"
	}
	// A scraper that hangs up must not count as an outage, or it could keep a revoked token working.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), reviewTimeout)
	defer cancel()
	switch user, allowed, err := g.review(ctx, token, r.URL.Path); {
	case err != nil:
		return http.StatusServiceUnavailable, "the token could not be reviewed: the log says why"
	case user == "":
		return http.StatusUnauthorized, "the API server does not accept this token"
	case !allowed:
		return http.StatusForbidden, user + " may not get " + r.URL.Path +
			": bind it to a ClusterRole that allows that nonResourceURL"
	}
	return http.StatusOK, ""
}
