package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"math/rand/v2"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillredis"
)

// An order tells a worker process what to send.
type order struct {
	Addr, Rules string
	Seed        uint64
	Rate        float64 // calls a second, arriving at random
	Start       time.Time
	LeadIn      time.Duration // of traffic before Start, which is not counted
}

// A tally is what a worker saw in the measured seconds.
type tally struct {
	Calls    int
	Admitted [seconds]int
	Slowest  time.Duration
	Degraded bool // at the end
}

func work(in io.Reader, out io.Writer) error {
	var o order
	if err := json.NewDecoder(in).Decode(&o); err != nil {
		return err
	}
	client := redis.NewClient(&redis.Options{Addr: o.Addr})
	defer client.Close()
	fleet, err := join(client, spillredis.Config{}, o.Rules)
	if err != nil {
		return err
	}
	defer fleet.Close()
	api := fleet.Guard().Resource("api")

	var t tally
	random := rand.New(rand.NewPCG(o.Seed, 0))
	for due := -o.LeadIn; ; due += time.Duration(random.ExpFloat64() / o.Rate * 1e9) {
		time.Sleep(min(due, seconds*time.Second) - time.Since(o.Start))
		began := time.Now()
		err := api.Do(context.Background(), nothing)
		took, at := time.Since(began), time.Since(o.Start)
		switch {
		case err != nil && !errors.Is(err, spillway.ErrRateLimited):
			return err
		case at >= seconds*time.Second:
			t.Degraded = api.Snapshot().RateLimits[0].Status.Degraded
			return json.NewEncoder(out).Encode(t)
		case at >= 0:
			t.Calls++
			t.Slowest = max(t.Slowest, took)
			if err == nil {
				t.Admitted[at/time.Second]++
			}
		}
	}
}
