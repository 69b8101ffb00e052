package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/redis/go-redis/v9"
	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/cmd/spillway/internal/redisurl"
	"github.com/spillway/spillway/console"
)

// The client would repeat, many times a second, what the fleet reports once.
func init() { redis.SetLogger(silence{}) }

type silence struct{}

func (silence) Printf(context.Context, string, ...any) {}

// redisFlags name a fleet.
type redisFlags struct {
	url    string
	config spillredis.Config
}

func (f *redisFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "redis", "", "`URL` of the fleet's Redis, such as redis://localhost:6379; or set SPILLWAY_REDIS")
	flags.StringVar(&f.config.App, "app", os.Getenv("SPILLWAY_APP"), "`name` of the service, the same on all of its instances; or set SPILLWAY_APP")
}

// address is read late, so that a password in it never shows in the help.
func (f *redisFlags) address() string { return cmp.Or(f.url, os.Getenv("SPILLWAY_REDIS")) }

func (f *redisFlags) client() (redis.UniversalClient, error) {
	if f.address() == "" {
		return nil, errors.New("say where the fleet's Redis is, with --redis URL or SPILLWAY_REDIS")
	}
	if f.config.App == "" { // with a default, two services would share their rules and limits
		return nil, errors.New("name the service, with --app NAME or SPILLWAY_APP")
	}
	client, err := redisurl.Open(f.address())
	if err != nil {
		return nil, fmt.Errorf("--redis: %w", err)
	}
	return client, nil
}

// newGuard makes a Guard, in the fleet if one was named. Else fleet is nil.
func (f *redisFlags) newGuard(config spillway.Config) (g *spillway.Guard, fleet console.Fleet, closeAll func(), err error) {
	if f.address() == "" && !f.config.Observer {
		g, err = spillway.New(config)
		return g, nil, func() { _ = g.Close() }, err
	}
	if f.config.Instances < 0 {
		return nil, nil, nil, fmt.Errorf("--instances must be 1 or more, not %d", f.config.Instances)
	}
	client, err := f.client()
	if err != nil {
		return nil, nil, nil, err
	}
	if config.Source == nil {
		f.config.Rules = spillredis.FollowRules // a command's defaults are nobody's deploy
	}
	joined, err := spillredis.Join(client, f.config, config)
	if err != nil {
		return nil, nil, nil, errors.Join(err, client.Close())
	}
	return joined.Guard(), joined, func() { _, _ = joined.Close(), client.Close() }, nil
}
