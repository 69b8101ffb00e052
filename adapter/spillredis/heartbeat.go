package spillredis

import (
	"context"
	"strconv"
	"sync/atomic"
	"time"
)

const (
	// beatEvery also bounds how late a change is seen if its nudge is lost.
	beatEvery     = time.Second
	beatWhileAway = 250 * time.Millisecond
	beatAtMost    = 100 * time.Millisecond
	beatTimeout   = 500 * time.Millisecond
	// instanceLife is how long an instance counts after its last heartbeat.
	instanceLife = 5 * time.Second
	// censusHold is how long a count stands against lower ones. After an outage or
	// a flush the others have yet to report, and a low count means too large a share.
	censusHold = 10 * time.Second
	// assumedInstances stands in for a count that Redis has never given. Too low
	// a guess breaks the limit, and too high a one only wastes part of it.
	assumedInstances = 10
)

// A census is what the heartbeat knows of the fleet. Only the heartbeat writes it.
type census struct {
	instances atomic.Int64
	away      atomic.Bool // Redis did not answer the last heartbeat
	guessed   bool        // instances is assumedInstances
	heldUntil time.Time
	file      string // as last reported; see beat.lua
}

func (c *census) note(instances int, now time.Time) {
	if int64(instances) >= c.instances.Load() || now.After(c.heldUntil) || c.guessed {
		c.guessed = false
		c.instances.Store(int64(instances))
		c.heldUntil = now.Add(censusHold)
	}
}

func (f *Fleet) keepBeating() {
	for {
		every := beatEvery
		if f.census.away.Load() {
			every = beatWhileAway
		}
		if !f.pause(beatAtMost, nil) || !f.pause(every-beatAtMost, f.beatNow) {
			return
		}
		ctx, cancel := context.WithTimeout(f.life, writeTimeout)
		f.beat(ctx)
		cancel()
	}
}

// beat reports this instance, and catches up with whatever has changed.
func (f *Fleet) beat(ctx context.Context) {
	file := localFile
	if f.rules != nil {
		file = f.rules.deploy()
		defer f.rules.show() // a deploy does not wait for Redis to be back
	}
	news, err := f.report(ctx, file, false)
	if f.life.Err() != nil {
		return
	}
	if err == nil {
		f.noteNews(news)
	}
	f.noteHealth(err)
	// What fails here is tried again at the next beat.
	if f.rules != nil {
		f.warn("rules", f.rules.follow(ctx, news))
	}
	if err == nil {
		f.warn("overrides", f.followOverrides(ctx, news["overrides"]))
		f.countGlobals(ctx)
	}
}

// leave takes the instance out of the count. It may be the last that knows
// something that Redis has lost, so it puts that back too.
func (f *Fleet) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	news, err := f.report(ctx, f.census.file, true)
	if err != nil {
		return // its entry expires
	}
	if f.rules != nil {
		_ = f.rules.follow(ctx, news) // there is no later try
	}
	_ = f.followOverrides(ctx, news["overrides"])
}

func (f *Fleet) noteNews(news map[string]string) {
	instances, _ := strconv.Atoi(news["instances"])
	f.census.note(instances, time.Now())
	if watched := news["watched"] == "1"; !f.watched.Swap(watched) && watched {
		f.publishNow.send()
	}
}

func (f *Fleet) report(ctx context.Context, file string, leaving bool) (map[string]string, error) {
	ctx, cancel := context.WithTimeout(ctx, max(beatTimeout, f.limits.maxWait))
	defer cancel()
	id := f.config.ID
	if f.config.Observer {
		id = ""
	}
	reply, err := f.store.run(ctx, "beat", f.store.keys("instances", "files", "rules", "overrides", "watched", "heard"),
		id, file, f.census.file, leaving, instanceLife.Milliseconds(), overridesLife.Milliseconds(), f.store.channel(), silenceKept.Milliseconds()).Result()
	if err != nil {
		return nil, err
	}
	f.census.file = file
	return fields(reply), nil
}

func (f *Fleet) noteHealth(err error) {
	c := &f.census
	if err != nil {
		c.heldUntil = time.Now().Add(censusHold)
	}
	switch wasAway := c.away.Swap(err != nil); {
	case err != nil && !wasAway:
		f.logger.Warn("spillway: Redis is unreachable; keeping the rules in force and this instance's share of each fleet limit",
			"instances", max(c.instances.Load(), 1), "error", err)
	case err == nil && wasAway:
		f.logger.Info("spillway: Redis is back")
		f.publishNow.send()
	}
}

// warn logs err, if there is one, at most once a minute for each kind of work.
func (f *Fleet) warn(work string, err error) {
	if err == nil || f.life.Err() != nil {
		return
	}
	minute := time.Now().Truncate(time.Minute)
	if last, _ := f.warned.Swap(work, minute); last != minute {
		f.logger.Warn("spillway: cannot share "+work+" through Redis", "error", err)
	}
}

// listen hastens the next heartbeat whenever the fleet has news.
func (f *Fleet) listen() {
	subscription := f.store.client.Subscribe(f.life, f.store.channel())
	context.AfterFunc(f.life, func() { _ = subscription.Close() })
	// The client subscribes again by itself, and says so: news may have been missed.
	for range subscription.ChannelWithSubscriptions() {
		f.beatNow.send()
	}
}
