package spillredis

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/ratelimit"
)

const (
	leaseTimeout = time.Second
	// maxLeases bounds the requests under way, when many keys meet a slow Redis.
	maxLeases = 512
)

var errTooManyLeases = errors.New("too many requests for permits are unanswered")

// limits is the Fleet as a ratelimit.Fleet.
type limits struct {
	fleet    *Fleet
	maxWait  time.Duration
	underWay atomic.Int64
}

func (l *limits) State() ratelimit.FleetState {
	c := &l.fleet.census
	return ratelimit.FleetState{Instances: int(c.instances.Load()), Degraded: c.away.Load(), MaxWait: l.maxWait}
}

func (l *limits) Lease(req ratelimit.LeaseRequest) (ratelimit.Lease, error) {
	lease, err := l.lease(req)
	if err != nil {
		// The heartbeat decides whether Redis is away: this may be one node of many.
		l.fleet.beatNow.send()
		l.fleet.warn("rate limits", err)
	}
	return lease, err
}

func (l *limits) lease(req ratelimit.LeaseRequest) (ratelimit.Lease, error) {
	defer l.underWay.Add(-1)
	if l.underWay.Add(1) > maxLeases {
		return ratelimit.Lease{}, errTooManyLeases
	}
	ctx, cancel := context.WithTimeout(l.fleet.life, max(leaseTimeout, l.maxWait))
	defer cancel()
	script := "bucket"
	if req.Buckets > 0 {
		script = "window"
	}
	store := l.fleet.store
	reply, err := store.run(ctx, script, []string{store.spread(script + ":" + allowanceName(req))},
		req.Limit, float64(req.Per)/1000, req.Burst, req.Buckets, req.Least, req.Most, req.Ahead.Microseconds(), req.Spent).Int64Slice()
	if err != nil {
		return ratelimit.Lease{}, err
	}
	if len(reply) != 4 {
		return ratelimit.Lease{}, fmt.Errorf("unexpected reply %v", reply)
	}
	micros := func(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
	return ratelimit.Lease{Permits: reply[0], Ready: micros(reply[1]), Expires: micros(reply[2]), Next: micros(reply[3])}, nil
}

// allowanceName is a digest, so that no caller's text reaches Redis, or sets the
// length or the Cluster slot of a key.
func allowanceName(req ratelimit.LeaseRequest) string {
	sum := sha256.Sum256([]byte(req.Rule + " " + req.Value))
	return hex.EncodeToString(sum[:16])
}
