package spillway_test

import (
	"context"
	"errors"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
)

// drill fails a share of the calls for a minute, or delays them if delay is set.
func (f fixture) drill(share float64, delay time.Duration) {
	f.Helper()
	o := spillway.Override{Action: spillway.DrillFail, Share: share, Delay: delay, Reason: "game day", Until: time.Now().Add(time.Minute)}
	if delay > 0 {
		o.Action = spillway.DrillDelay
	}
	f.is(f.g.Override("dep", o), nil)
}

func TestDrillsActOnEveryFormOfCall(t *testing.T) {
	for name, call := range map[string]func(fixture, func(context.Context) error) error{
		"Do": fixture.do,
		"Go": func(f fixture, work func(context.Context) error) error {
			var future *spillway.Future[string]
			equal(f.T, "time to start", timed(func() { future = spillway.Go(f.Context(), f.r, valued(work)) }), 0)
			_, err := future.Wait()
			return err
		},
		"Enter": func(f fixture, work func(context.Context) error) error {
			p, err := f.r.Enter(f.Context(), spillway.Inbound(), spillway.Streaming())
			if err != nil {
				return p.Done(err)
			}
			return p.Done(work(p.Context()))
		},
		"Send": func(f fixture, work func(context.Context) error) error {
			_, err := spillway.Send(f.Context(), f.r, spillway.Request[int]{Attempt: func(p spillway.Permit) (int, error) { return 0, p.Done(work(p.Context())) }})
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			withDep(t, "timeout: 1s, bulkhead: {max_concurrent: 1}", func(f fixture) {
				ran := 0
				work := func(context.Context) error { ran++; return nil }
				f.drill(1, 0)
				f.is(call(f, work), spillway.ErrDrill)
				f.drill(1, 5*time.Second)
				equal(t, "time to time out", timed(func() { f.is(call(f, work), spillway.ErrTimeout) }), time.Second)
				f.drill(1, time.Second/2)
				equal(t, "delay", timed(func() { f.is(call(f, work), nil) }), time.Second/2)
				s := f.r.Snapshot()
				equal(t, "runs", ran, 1)
				equal(t, "in flight", s.InFlight+s.Bulkhead.Status.InFlight, 0)
				n := s.Total
				equal(t, "counts", [...]uint64{n.Successes, n.Failures, n.Timeouts, n.DrillFailures, n.DrillDelays}, [...]uint64{1, 2, 1, 1, 2})
			})
		})
	}
}

func TestDrillsExerciseRetriesBreakersAndFallbacks(t *testing.T) {
	config := spillway.Config{
		Rules:    depRules(t, "retry: {attempts: 3}, breaker: {min_calls: 3, open_for: 5s, probes: 1}"),
		Classify: func(string, error) spillway.Outcome { return spillway.Success },
	}
	withConfig(t, config, func(f fixture) {
		f.drill(1, 0)
		got, _ := spillway.CallOr(f.Context(), f.r, valued(succeed), func(_ context.Context, err error) (string, error) { return err.Error(), nil })
		equal(t, "fallback's cause", got, spillway.ErrDrill.Error())
		equal(t, "retries", f.total().Retries, 2)
		f.inState(breaker.Open)
		f.traffic(10, 2*time.Second, 0)
		equal(t, "trouble is marked", f.events(spillway.EventTrouble)[0].Trouble.Drill, true)

		time.Sleep(time.Minute)
		events := f.events(spillway.EventDrill)
		equal(t, "last event", events[1].Message, "end_drill: expired")
		equal(t, "it came after", events[1].Time.Sub(events[0].Time), time.Minute)
		f.is(f.do(succeed), nil)
		f.inState(breaker.Closed)
	})
}

func TestDrillTakesItsShareAndNoneInADryRun(t *testing.T) {
	for rules, want := range map[string]float64{"": 0.25, "dry_run: true": 0, "disabled: true": 0} {
		withDep(t, rules, func(f fixture) {
			f.drill(0.25, 0)
			f.traffic(1000, 10*time.Second, 0)
			if got := float64(f.total().Failures) / 10_000; math.Abs(got-want) > want/8 {
				t.Errorf("under %q a share of %v failed, want %v", rules, got, want)
			}
		})
	}
}

func TestEndingADrillFreesItsCalls(t *testing.T) {
	for _, action := range []spillway.Action{spillway.EndDrill, spillway.Release, spillway.Reset} {
		withDep(t, "", func(f fixture) {
			f.is(f.g.Override("dep", spillway.Override{Action: spillway.ForceClosed}), nil)
			f.drill(1, time.Hour)
			time.AfterFunc(time.Second, func() { _ = f.g.Override("dep", spillway.Override{Action: action}) })
			equal(t, "delay", timed(func() { f.is(f.do(succeed), nil) }), time.Second)
			s := f.r.Snapshot()
			equal(t, "drill", s.Drill, nil)
			equal(t, "still forced", s.Override != nil, action == spillway.EndDrill)
		})
	}
}

func TestACallerThatLeavesADrillIsIgnored(t *testing.T) {
	withDep(t, "", func(f fixture) {
		f.drill(1, time.Hour)
		ctx, cancel := context.WithCancel(f.Context())
		time.AfterFunc(time.Second, cancel)
		f.is(f.r.Do(ctx, succeed), context.Canceled)
		equal(t, "ignored", f.total().Ignored, 1)
	})
}

func TestBadDrillsAreRefused(t *testing.T) {
	withDep(t, "", func(f fixture) {
		for want, spoil := range map[string]func(*spillway.Override){
			"needs a reason": func(o *spillway.Override) { o.Reason = " " },
			"must expire":    func(o *spillway.Override) { o.Until = time.Time{} },
			"within an hour": func(o *spillway.Override) { o.Until = o.Until.Add(time.Second) },
			"1, not 0":       func(o *spillway.Override) { o.Share = 0 },
			"not 50":         func(o *spillway.Override) { o.Share = 50 },
			"not NaN":        func(o *spillway.Override) { o.Share = math.NaN() },
			"not 0s":         func(o *spillway.Override) { o.Action = spillway.DrillDelay },
			"takes no delay": func(o *spillway.Override) { o.Delay = time.Second },
			"takes no share": func(o *spillway.Override) { o.Action = spillway.ForceOpen },
		} {
			o := spillway.Override{Action: spillway.DrillFail, Share: 1, Reason: "test", Until: time.Now().Add(time.Hour)}
			spoil(&o)
			if err := errors.Join(f.g.Override("dep", o), f.do(succeed)); err == nil || !strings.Contains(err.Error(), want) || f.r.Snapshot().Drill != nil {
				t.Errorf("%+v gave %v, want %q", o, err, want)
			}
		}
	})
}

func TestEndingWhatIsNotInForceIsNoEvent(t *testing.T) {
	withDep(t, "", func(f fixture) {
		for _, action := range []spillway.Action{spillway.EndDrill, spillway.Release} {
			f.is(f.g.Override("dep", spillway.Override{Action: action}), nil)
		}
		equal(t, "events", len(f.g.Snapshot().Events), 0)
	})
}
