package recipes

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
)

// A RedisHook sends a client's commands and pipelines through a resource.
type RedisHook struct{ Resource *spillway.Resource }

// DialHook leaves dialling alone: it is part of the command that needs it.
func (RedisHook) DialHook(next redis.DialHook) redis.DialHook { return next }

// ProcessHook guards a command.
func (h RedisHook) ProcessHook(next redis.ProcessHook) redis.ProcessHook { return guarded(h, next) }

// ProcessPipelineHook guards a pipeline or a transaction, as one call.
func (h RedisHook) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return guarded(h, next)
}

func guarded[C any](h RedisHook, next func(context.Context, C) error) func(context.Context, C) error {
	return func(ctx context.Context, cmd C) error {
		if ctx.Value(h) != nil { // a new connection's handshake, inside a guarded command
			return next(ctx, cmd)
		}
		return h.Resource.Do(context.WithValue(ctx, h, true), func(ctx context.Context) (err error) {
			if err = next(ctx, cmd); errors.Is(err, redis.Nil) || errors.Is(err, redis.TxFailedErr) {
				return spillway.Expected(err)
			}
			return err
		})
	}
}
