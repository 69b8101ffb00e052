package proxy

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"sync/atomic"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/replica"
)

var errDown = errors.New("the service is down")

// A standby does the work of the default breaker while the resource's own are in
// a dry run. It cannot be a rule: the user's breakers would replace it, and a
// resource's dry run would include it.
type standby struct {
	service  *service
	defaults *defaults
	breaker  *breaker.Breaker

	forcedClosed atomic.Bool
	unsubscribe  [2]func()
}

func newStandby(g *spillway.Guard, service *service, d *defaults, logger *slog.Logger) *standby {
	b, err := breaker.New(defaultBreaker)
	if err != nil {
		panic(err) // defaultBreaker is valid
	}
	s := &standby{service: service, defaults: d, breaker: b}
	s.unsubscribe[0] = b.Subscribe(func(t breaker.Transition) {
		level := slog.LevelInfo
		if t.To == breaker.Open {
			level = slog.LevelWarn
		}
		logger.Log(context.Background(), level, "spillway: breaker", "detail", t.String(), "resource", resource, "rule", "default")
	})
	s.unsubscribe[1] = g.Subscribe(func(e spillway.Event) {
		if e.Override == nil || e.Resource != resource {
			return
		}
		if s.followOverride(g); e.Override.Action == spillway.Reset {
			b.Reset()
		}
	})
	s.followOverride(g)
	return s
}

func (s *standby) followOverride(g *spillway.Guard) {
	o := g.Resource(resource).Snapshot().Override
	s.forcedClosed.Store(o != nil && o.Action == spillway.ForceClosed)
}

func (s *standby) close() {
	for _, unsubscribe := range s.unsubscribe {
		unsubscribe()
	}
}

// A standbyRefusal hides its Rejection from the Guard. The breakers on trial then
// count a failure, as they would have if the request had been sent.
type standbyRefusal struct{ rejection *spillway.Rejection }

func (e standbyRefusal) Error() string { return errDown.Error() }

func (s *standby) RoundTrip(r *http.Request) (*http.Response, error) {
	if !s.defaults.current().standby || s.forcedClosed.Load() {
		return s.service.RoundTrip(r)
	}
	done, err := s.breaker.Allow(context.Background()) // resultOf judges the request's context
	if rejection, refused := errors.AsType[*spillway.Rejection](err); refused {
		if r.Body != nil {
			_ = r.Body.Close() // as a RoundTripper must
		}
		return nil, standbyRefusal{rejection}
	}
	reply, err := s.service.RoundTrip(r)
	switch result := resultOf(r, reply, err); {
	case result == replica.Served:
		done(nil)
	case (result == replica.Failed || result == replica.TimedOut) && s.service.down():
		done(errDown)
	default:
		done(admit.Unsent(errDown)) // counts neither way
	}
	return reply, err
}
