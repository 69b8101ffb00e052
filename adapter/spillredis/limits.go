package spillredis

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/spillway/spillway/bulkhead"
	"github.com/spillway/spillway/ratelimit"
)

const (
	leaseTimeout = time.Second
	// slotsTimeout is how long calls wait for a hung Redis to lease them slots.
	slotsTimeout = 500 * time.Millisecond
	// maxLeases bounds the requests under way, when many keys meet a slow Redis.
	maxLeases = 512
)

var errTooManyLeases = errors.New("too many requests for permits are waiting for Redis")

// limits is the Fleet as a ratelimit.Fleet and a bulkhead.Fleet.
type limits struct {
	fleet    *Fleet
	census   *census // of those who share these limits
	prefix   string  // of their keys
	maxWait  time.Duration
	underWay atomic.Int64
}

func (l *limits) State() ratelimit.FleetState {
	return ratelimit.FleetState{Instances: int(l.census.instances.Load()), Degraded: l.fleet.census.away.Load(), MaxWait: l.maxWait}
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
	kind := script
	if req.Strict {
		kind = "strict"
	}
	reply, err := l.fleet.store.run(ctx, script, []string{l.prefix + kind + ":" + keyDigest(req.Rule+" "+req.Value)},
		req.Limit, float64(req.Per)/1000, req.Burst, req.Buckets, req.Least, req.Most, req.Ahead.Microseconds(), req.Spent, req.Strict).Int64Slice()
	if err != nil {
		return ratelimit.Lease{}, err
	}
	if len(reply) != 6 {
		return ratelimit.Lease{}, fmt.Errorf("unexpected reply from the rate limit script: %v", reply)
	}
	micros := func(n int64) time.Duration { return time.Duration(n) * time.Microsecond }
	return ratelimit.Lease{
		Permits: reply[0], Ready: micros(reply[1]), Expires: micros(reply[2]), Next: micros(reply[3]), Left: reply[4], Refill: micros(reply[5]),
	}, nil
}

func (l *limits) LeaseSlots(req bulkhead.SlotRequest) (int64, error) {
	ctx, cancel := context.WithTimeout(l.fleet.life, min(max(slotsTimeout, l.maxWait), leaseTimeout))
	defer cancel()
	granted, err := l.fleet.store.run(ctx, "slots", []string{l.prefix + "slots:" + keyDigest(req.Name)},
		req.Holder, req.Number, req.Limit, req.Held, req.Wanted, req.Least, req.Life.Milliseconds()).Int64()
	if err != nil {
		l.fleet.beatNow.send()
		l.fleet.warn("bulkheads", err)
	}
	return granted, err
}

// keyDigest sees to it that no caller's text reaches Redis, or sets the
// length or the Cluster slot of a key.
func keyDigest(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}
