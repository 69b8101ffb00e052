package adaptive

import (
	"fmt"
	"time"

	"github.com/spillway/spillway/internal/queue"
)

// review acts on the trend, when that has something new.
func (q *Queue) review(now time.Duration) {
	if !q.trend.advance(now, q.Slack) {
		return
	}
	backlog := time.Duration(q.Len()) * q.trend.gap()
	if q.shedding {
		q.Shortage.Report(now, fullShortage)
	} else {
		q.Shortage.Report(now, backlog-shortWait-2*q.trend.gap())
	}
	switch {
	case !q.shedding && now < q.waryUntil && backlog > min(max(q.patience/2, 2*shortWait), checkEvery) && q.trend.growing():
		q.Shed(now, q.patience, fmt.Sprintf("%d calls wait for %s, and the queue grows again", q.Len(), q.What))
	case !q.shedding:
		q.reorder(now, backlog)
	case !q.pause.on:
	case backlog > q.patience || now > q.pause.until:
		q.EndPause(now)
	case q.trend.flat(q.pause.rate, 2*trendTime+3*q.Slack):
		q.calm(now, "callers wait their turn for "+q.What+", and the queue has stopped growing")
	}
}

// reorder sets the order of a queue that does not shed.
func (q *Queue) reorder(now, backlog time.Duration) {
	switch {
	case backlog > shortWait && (q.losesCallers(now) || q.trend.surging(q.waiters.Order() == queue.ByRank)):
		q.waiters.SetOrder(queue.ByRank)
		q.setEdge(now)
	case backlog > 2*shortWait && q.trend.growing():
		q.waiters.SetOrder(queue.ByPriority)
	default:
		q.waiters.SetOrder(queue.ByArrival)
	}
}

// Shed starts shedding, for callers who are thought to have this patience.
func (q *Queue) Shed(now, patience time.Duration, reason string) {
	if q.shedding || q.Unproven || q.Shortage.spare(now) {
		return
	}
	q.shedding, q.patience, q.refusedAt, q.period = true, patience, now, period{began: now}
	q.pause.at, q.pause.count = now+2*checkEvery, 0
	q.Changed(now, Change{Shedding: true, Reason: reason, Waiting: q.Len()})
	q.waiters.SetOrder(queue.ByRank)
	q.setEdge(now)
	q.sweep(now)
	q.stop = q.Timeline.AfterFunc(checkEvery, q.check)
}

// check ends shedding once hardly any call is refused. Callers who ask again
// when refused keep it going by themselves, so now and then it pauses instead.
func (q *Queue) check() {
	q.Mu.Lock()
	defer q.Mu.Unlock()
	if !q.shedding {
		return
	}
	q.stop() // another may have been set while this one waited for the lock
	q.stop = q.Timeline.AfterFunc(checkEvery, q.check)
	now, last := q.Timeline.Now(), q.period
	enough := last.joined >= 40
	if enough {
		q.period = period{began: now}
	}
	switch {
	case q.pause.on:
		if now > q.pause.until {
			q.EndPause(now)
		}
	case now-q.refusedAt >= max(checkEvery, min(10*q.trend.gap(), longWait)), enough && 20*last.refused < last.joined:
		q.calm(now, "calls no longer wait long for "+q.What)
	case now >= q.pause.at && q.Len() > 0 && 4*last.refused > last.joined:
		// Most pauses are too short to notice. Some must outlast a client's backoff.
		length := max(100*time.Millisecond+4*q.Slack, 8*q.trend.gap())
		if q.pause.count++; q.pause.count%3 == 0 {
			length = max(length, 2*checkEvery)
		}
		q.pause.on, q.pause.until = true, now+min(length, q.patience/2)
		q.pause.rate = float64(last.joined) / float64(now-last.began)
		q.trend.calm = tally{}
		q.trend.resume(now)
	}
}

// EndPause goes back to refusing, if that is paused.
func (q *Queue) EndPause(now time.Duration) {
	if q.pause.on {
		q.pause.on, q.pause.at, q.refusedAt = false, now+time.Duration(min(q.pause.count, 3))*time.Second, now
		q.sweep(now)
	}
}

func (q *Queue) calm(now time.Duration, reason string) {
	if !q.shedding {
		return
	}
	q.stop()
	q.shedding, q.pause.on, q.waryUntil = false, false, now+waryFor
	q.lostAt = 0
	q.trend.forgive()
	q.waiters.SetOrder(queue.ByArrival)
	q.Changed(now, Change{Reason: reason, Waiting: q.Len()})
}
