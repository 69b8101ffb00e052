// Package spillredis joins the instances of a service into one fleet, through Redis
// or Valkey: a single server, Sentinel or Cluster.
//
// Call [Join] instead of [spillway.New]. Its Guard shares limits of fleet scope,
// rules and overrides with the other instances, and any console can show them all.
// Breakers stay local, because one instance may reach a server that another cannot.
//
// Calls keep working while Redis is down or hung. No call waits for it longer than
// [Config.MaxWait], or half a second for bulkheads and strict windows. Each instance
// then keeps to its share of each limit, and the rules and overrides stay in force.
// If Redis loses its data, the instances restore it.
package spillredis

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/ratelimit"
)

const (
	defaultMaxWait = 20 * time.Millisecond
	// startTimeout is all the time that an absent Redis can add to a start.
	startTimeout = time.Second
	// writeTimeout bounds work that may carry a large document.
	writeTimeout = 5 * time.Second
	leaveTimeout = 500 * time.Millisecond
)

// A RulesMode says whether an instance runs its own rules or its fleet's.
type RulesMode uint8

const (
	// PublishRules runs the instance's own rules, or the latest edit or push that
	// was made on them. So a restart keeps an edit in the console, a deploy
	// replaces it, and a rollback brings back what ran before.
	PublishRules RulesMode = iota
	// FollowRules runs the rules that most instances with PublishRules run, or else
	// the last that were pushed. While there are neither, it runs its own.
	FollowRules
	// LocalRules keeps the instance on its own rules, whatever the fleet's are.
	LocalRules
)

// Config says which fleet to join, and how.
type Config struct {
	// App names the service, and prefixes its keys. Instances with the same App
	// are one fleet. It is required: 1 to 64 letters, digits, '.', '-' or '_'.
	App string
	// ID names this instance in the console, and must be unique in the fleet. The
	// default is the host name, the process ID and a random suffix.
	ID string
	// Instances is the expected number of instances. One that starts while Redis is
	// unreachable uses it to work out its share of each limit. Once Redis answers, the
	// instances are counted. The default is 10.
	Instances int
	// MaxWait is the longest that a call waits for Redis, for each fleet limit,
	// before it uses the instance's own share. The default is 20ms.
	MaxWait time.Duration
	// Rules says which rules this instance runs. The default is PublishRules.
	Rules RulesMode
	// Observer is for a process that serves no traffic, such as a console by
	// itself. It is neither shown nor counted as an instance, and follows the
	// fleet's rules.
	Observer bool
}

// A Fleet is one instance's membership of a fleet. It is a [console.Fleet], and
// is safe for concurrent use.
type Fleet struct {
	config Config
	store  *store
	logger *slog.Logger
	guard  *spillway.Guard
	rules  *source // nil with LocalRules, or for an observer of a config centre

	limits    limits
	globals   globals
	started   atomic.Pointer[spillway.Guard] // guard, for its own goroutines
	overrides overrides
	census    census
	watched   atomic.Bool // somebody has a console open
	warned    sync.Map    // by kind of work, the minute of its last warning

	beatNow, publishNow signal
	life                context.Context // ends at Close
	end                 context.CancelFunc
	working             sync.WaitGroup
	closing             sync.Once
}

var (
	_ console.Fleet   = (*Fleet)(nil)
	_ ratelimit.Fleet = (*limits)(nil)
	_ bulkhead.Fleet  = (*limits)(nil)
	_ spillway.Source = (*source)(nil)
)

// Join makes a Guard from guard, as [spillway.New] does, and adds it to a fleet. It
// succeeds even if Redis is unreachable, and waits for Redis at most a second.
//
// The rules of guard.Source or guard.Rules are this instance's own; see [RulesMode].
// An instance with none follows the fleet's. If the source is a config centre (see
// [spillway.Document.Shared]), the instance always runs that source's rules, and
// edits are written to it.
func Join(client redis.UniversalClient, config Config, guard spillway.Config) (*Fleet, error) {
	store, err := newStore(client, config.App)
	if err != nil {
		return nil, err
	}
	if config.Instances < 0 || config.MaxWait < 0 {
		return nil, errors.New("spillredis: Config.Instances and Config.MaxWait must not be negative")
	}
	if config.Rules > LocalRules {
		return nil, fmt.Errorf("spillredis: Config.Rules must be PublishRules, FollowRules or LocalRules, not %d", config.Rules)
	}
	config.ID = cmp.Or(config.ID, defaultID())
	f := &Fleet{
		config: config, store: store, logger: cmp.Or(guard.Logger, slog.Default()),
		beatNow: newSignal(), publishNow: newSignal(),
	}
	f.limits.fleet, f.limits.maxWait = f, cmp.Or(config.MaxWait, defaultMaxWait)
	f.limits.census, f.limits.prefix = &f.census, store.spread("")
	f.globals.byName = map[string]*global{}
	f.census.note(cmp.Or(config.Instances, assumedInstances), time.Now())
	f.census.guessed = config.Instances == 0
	f.life, f.end = context.WithCancel(context.Background())
	if err := f.start(guard); err != nil {
		f.end()
		return nil, err
	}
	return f, nil
}

func (f *Fleet) start(guard spillway.Config) (err error) {
	guard.Fleet = &f.limits
	if f.config.Rules != LocalRules {
		if f.rules, err = newSource(f, guard); err != nil {
			return err
		}
		if !f.rules.shared() {
			guard.Source = f.rules
		} else if f.config.Observer {
			f.rules = nil // it has nothing to follow or to publish
		}
	}
	// The Guard starts on this instance's own rules, so that what is in Redis
	// cannot keep it from starting, and nothing is published unless it can run.
	if f.guard, err = spillway.New(guard); err != nil {
		return err
	}
	f.started.Store(f.guard)
	ctx, cancel := context.WithTimeout(f.life, startTimeout)
	defer cancel()
	f.beat(ctx)
	if f.rules != nil && f.rules.shared() {
		f.working.Go(f.keepCopying)
	} else if f.rules != nil {
		f.rules.flush()
	}

	f.working.Go(f.keepBeating)
	if !f.config.Observer {
		f.working.Go(f.keepPublishing)
	}
	go f.listen() // not waited for: closing a subscription blocks while Redis hangs
	return nil
}

func defaultID() string {
	host, _ := os.Hostname() // the rest is unique without it
	return fmt.Sprintf("%s-%d-%s", cmp.Or(host, "instance"), os.Getpid(), strings.ToLower(rand.Text()[:4]))
}

// Guard returns the Guard that Join made.
func (f *Fleet) Guard() *spillway.Guard { return f.guard }

// Close leaves the fleet and closes the Guard. The client stays open. Closing
// twice is harmless.
func (f *Fleet) Close() error {
	f.closing.Do(func() {
		f.end()
		f.working.Wait()
		if away := f.census.away.Swap(true); !away {
			f.leave()
		}
	})
	return f.guard.Close()
}

// A signal wakes one goroutine. Several sent while it is busy count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) send() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// pause waits for d, or for wake, which may be nil. It reports whether f still runs.
func (f *Fleet) pause(d time.Duration, wake signal) bool {
	select {
	case <-f.life.Done():
	case <-time.After(d):
	case <-wake:
	}
	return f.life.Err() == nil
}
