package spillredis

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"io"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
)

const (
	publishWatched   = time.Second
	publishUnwatched = 10 * time.Second
	// publishCost spaces out the snapshots of a large Guard, so that they take no
	// more than about one part in so many of a core.
	publishCost = 20
	// watchFor is how long one call of Instances keeps the snapshots frequent.
	watchFor = 15 * time.Second

	publishedEvents = 20
	maxSnapshot     = 128 << 20 // as JSON
)

func (s *store) snapshotKey(id string) string { return s.spread("snapshot:" + id) }

func (f *Fleet) keepPublishing() {
	for {
		every := publishUnwatched
		if f.watched.Load() {
			every = publishWatched
		}
		var rest time.Duration
		if !f.census.away.Load() {
			var err error
			if rest, err = f.publish(); err != nil {
				f.warn("snapshots", err)
				every = publishWatched
			}
		}
		if !f.pause(rest, nil) || !f.pause(every-rest, f.publishNow) {
			return
		}
	}
}

// publish stores a snapshot, and returns the least time until the next.
func (f *Fleet) publish() (rest time.Duration, err error) {
	start := time.Now()
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed) // the level is valid
	if err := errors.Join(json.NewEncoder(w).Encode(f.snapshot()), w.Close()); err != nil {
		return 0, err
	}
	rest = min(publishCost*time.Since(start), publishUnwatched)

	ctx, cancel := context.WithTimeout(f.life, writeTimeout)
	defer cancel()
	_, err = within(ctx, func() (string, error) {
		return f.store.client.Set(ctx, f.store.snapshotKey(f.config.ID), packed.Bytes(), 3*publishUnwatched).Result()
	})
	return rest, err
}

func (f *Fleet) snapshot() spillway.Snapshot {
	s := f.guard.Snapshot()
	s.Events = s.Events[max(len(s.Events)-publishedEvents, 0):]
	return s
}

// Instances returns the latest snapshot of each live instance. Instances publish
// one every ten seconds, and every second while somebody keeps calling this.
func (f *Fleet) Instances(ctx context.Context) ([]console.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	ids, err := f.store.run(ctx, "watch", f.store.keys("instances", "watched"),
		instanceLife.Milliseconds(), watchFor.Milliseconds(), f.store.channel()).StringSlice()
	if err != nil {
		return nil, err
	}
	gets, err := within(ctx, func() (map[string]*redis.StringCmd, error) {
		pipe, gets := f.store.client.Pipeline(), map[string]*redis.StringCmd{}
		for _, id := range ids {
			if id != f.config.ID {
				gets[id] = pipe.Get(ctx, f.store.snapshotKey(id))
			}
		}
		_, _ = pipe.Exec(ctx) // each command has its own error
		return gets, nil
	})
	if err != nil {
		return nil, err
	}

	var instances []console.Instance
	if !f.config.Observer {
		instances = append(instances, console.Instance{ID: f.config.ID, Local: true, Snapshot: f.guard.Snapshot()})
	}
	for id, get := range gets {
		packed, err := get.Bytes()
		if errors.Is(err, redis.Nil) {
			continue // it has only just started
		} else if err != nil {
			return nil, err
		}
		snapshot, err := unpack(packed)
		if err != nil {
			f.warn("snapshots", err)
			continue
		}
		instances = append(instances, console.Instance{ID: id, Snapshot: snapshot})
	}
	return instances, nil
}

func unpack(packed []byte) (s spillway.Snapshot, err error) {
	r, err := gzip.NewReader(bytes.NewReader(packed))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(r, maxSnapshot)).Decode(&s)
	}
	return s, err
}
