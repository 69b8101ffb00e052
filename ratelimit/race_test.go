//go:build race

package ratelimit_test

func init() { floodSize = 120_000 }
