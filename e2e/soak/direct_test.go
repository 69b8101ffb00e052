package soak

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/batch"
)

const fallbackResource = "CallOr"

// A dependency is a lane's work and fallback, both of which keep the books.
type dependency struct {
	*lane
	*account
	resource *spillway.Resource
}

func (d dependency) do(ctx context.Context) error {
	d.ran.Add(1)
	return d.act(ctx)
}

func (d dependency) get(ctx context.Context) (bool, error) { return true, d.do(ctx) }

// fallback fails in the end, so that it cannot pass for a healthy call.
func (d dependency) fallback(ctx context.Context, cause error) (bool, error) {
	d.fallbacks.Add(1)
	if d.dice.oneIn(20) {
		panic(errPlanted)
	}
	return false, errors.Join(cause, sleep(ctx, 5*time.Millisecond))
}

func (s *soak) addDirect() {
	add := func(name string, sections []string, call func(context.Context, dependency) error) {
		d := dependency{account: s.client.open(name, sections), resource: s.client.guard.Resource(name)}
		d.lane = s.addLane(name, func(ctx context.Context, _ *lane) error { return call(s.client.arrive(ctx, name), d) })
	}
	do := func(ctx context.Context, d dependency) error { return d.resource.Do(ctx, d.do) }
	add("Do", outboundRules, do)
	add("Do, with few rules", plainRules, do)
	add(fallbackResource, outboundRules, func(ctx context.Context, d dependency) error {
		_, err := spillway.CallOr(ctx, d.resource, d.get, d.fallback)
		return err
	})
	add("Go", outboundRules, func(ctx context.Context, d dependency) error {
		_, err := spillway.Go(ctx, d.resource, d.get).Wait()
		return err
	})
	add("GoOr, with few rules", []string{"timeout", "breaker", "key_concurrency", "fallback"}, func(ctx context.Context, d dependency) error {
		_, err := spillway.GoOr(ctx, d.resource, d.get, d.fallback).Wait()
		return err
	})
	add("Enter", outboundRules, func(ctx context.Context, d dependency) error {
		permit, err := d.resource.Enter(ctx, spillway.Weight(1+d.dice.roll(2)))
		defer func() { go permit.Finish(spillway.Failure) }() // a second time, but for a panic
		if err != nil {
			return err
		}
		return permit.Done(d.do(permit.Context()))
	})

	s.addLoader("Loader", func(d dependency) *spillway.Loader[int, string] {
		return spillway.NewLoader(d.resource, func(ctx context.Context, key int) (string, error) {
			return strconv.Itoa(key), d.do(ctx)
		})
	})
	s.addLoader("BatchLoader", func(d dependency) *spillway.Loader[int, string] {
		return spillway.NewBatchLoader(d.resource, func(ctx context.Context, keys []int) (map[int]string, error) {
			values := map[int]string{}
			for _, key := range keys {
				values[key] = strconv.Itoa(key)
			}
			return values, d.do(ctx)
		})
	})
}

func (s *soak) addLoader(name string, build func(dependency) *spillway.Loader[int, string]) {
	var loader *spillway.Loader[int, string]
	d := dependency{account: s.client.open(name, loaderRules), resource: s.client.guard.Resource(name)}
	d.loader = true
	d.lane = s.addLane(name, func(ctx context.Context, _ *lane) (all error) {
		ctx, key := batch.WithScope(ctx), d.dice.roll(pick(d.dice, []int{4, 1 << 30}))
		for range 2 {
			value, err := loader.Get(ctx, key)
			s.checkEcho(d.lane, strconv.Itoa(key), value, err)
			all = errors.Join(all, err)
			if d.dice.oneIn(10) {
				loader.Forget(ctx, key)
			}
		}
		return all
	})
	loader = build(d)
}
