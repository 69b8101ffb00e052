package spillredis

import (
	"context"
	"strconv"
	"time"
)

// silenceKept is how long Redis remembers an instance that went without leaving.
const silenceKept = time.Hour

// Silent returns the instances that stopped reporting in the last hour without
// having been closed, as when they were killed, hang or cannot reach Redis. It maps
// each ID to the time of its last heartbeat.
func (f *Fleet) Silent(ctx context.Context) (map[string]time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	reply, err := f.store.run(ctx, "silent", f.store.keys("heard"), instanceLife.Milliseconds(), silenceKept.Milliseconds()).Result()
	if err != nil {
		return nil, err
	}
	silent := map[string]time.Time{}
	for id, score := range fields(reply) {
		milliseconds, _ := strconv.ParseFloat(score, 64) // Redis wrote it
		silent[id] = time.UnixMilli(int64(milliseconds))
	}
	return silent, nil
}
