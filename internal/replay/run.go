package replay

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/internal/logread"
)

const (
	// maxResources bounds the Guard's table and the report, for a log of raw paths.
	maxResources = 5000
	// maxInFlight bounds memory when durations are read in too large a unit.
	maxInFlight = 200_000
)

// A run is one replay of a log.
type run struct {
	*world // nil until the first call says when time starts
	rules  spillway.Rules
	// inbound takes every call for inbound.
	inbound bool

	tallies  map[string]*tally
	width    time.Duration // of a point on the timelines
	spare    []*flight
	inFlight int
	openings int // listed, in all tallies

	calls, late, unknown int64
	firstLate            int
	fractions            bool // some time was not a whole second
	hasCaller, anyIn     bool
	keys                 map[string]bool
}

// A flight is a call between its arrival and its end.
type flight struct {
	arrival
	run      *run
	tally    *tally
	arrived  time.Duration
	took     time.Duration
	outcome  admit.Outcome
	permit   spillway.Permit
	landing  timer
	dryRun   *spillway.Rejection // by a rule in a dry run
	reserved [2]spillway.Option
}

func (r *run) begin(start time.Time) (err error) {
	r.tallies, r.keys, r.width = map[string]*tally{}, map[string]bool{}, firstWidth
	r.world, err = newWorld(start, spillway.Config{Rules: r.rules, MaxResources: maxResources}, r.note)
	return err
}

func (r *run) close() {
	if r.world != nil {
		r.world.close()
	}
}

// play moves time on to a call's start, and lets it arrive.
func (r *run) play(call *logread.Call) error {
	if r.world == nil {
		// From a whole second, fixed windows fall where a reader of the log expects.
		if err := r.begin(time.Unix(0, call.Start).Truncate(time.Second).UTC()); err != nil {
			return err
		}
	}
	at := time.Duration(call.Start - r.start.UnixNano())
	if at < r.now() {
		if r.late++; r.late == 1 {
			r.firstLate = call.Line
		}
	}
	r.advance(at)
	if r.inFlight >= maxInFlight {
		return fmt.Errorf("line %d: over %d calls are running or waiting at once; is the unit of the durations right?", call.Line, maxInFlight)
	}
	r.calls++
	r.fractions = r.fractions || call.Start%int64(time.Second) != 0 && (call.Start+int64(call.Took))%int64(time.Second) != 0
	r.arrive(r.newFlight(call).arrival)
	return nil
}

func (r *run) newFlight(call *logread.Call) *flight {
	if len(r.spare) == 0 {
		f := &flight{run: r}
		f.decided, f.expired, f.landing.fire = f.decide, f.expire, f.land
		f.dryRefused = func(refusal *spillway.Rejection) { f.dryRun = refusal }
		r.spare = append(r.spare, f)
	}
	f := r.spare[len(r.spare)-1]
	r.spare, r.inFlight = r.spare[:len(r.spare)-1], r.inFlight+1

	t := r.tallyOf(call.Resource)
	if call.Refused { // it never ran, so the best guess is that it would have gone like the last
		r.unknown++
		f.took, f.outcome = t.lastTook, admit.Ignored
	} else {
		f.took, f.outcome, t.lastTook = call.Took, call.Outcome, call.Took
	}
	f.tally, f.resource, f.arrived, f.dryRun = t, t.resource, r.now(), nil
	f.ctx, f.options = r.contextOf(call), f.reserved[:0]
	if call.Inbound || r.inbound {
		f.options, r.anyIn = append(f.options, spillway.Inbound()), true
	}
	if call.Weight > 1 {
		f.options = append(f.options, spillway.Weight(int(call.Weight)))
	}
	return f
}

func (r *run) contextOf(call *logread.Call) context.Context {
	const maxKeyNames = 100
	ctx := context.Background()
	for _, key := range call.Keys {
		if ctx = spillway.WithKey(ctx, key.Name, key.Value); !r.keys[key.Name] && len(r.keys) < maxKeyNames {
			r.keys[key.Name] = true
		}
	}
	if call.Caller != "" {
		ctx, r.hasCaller = spillway.WithCaller(ctx, call.Caller), true
	}
	if call.Priority != spillway.Normal {
		ctx = spillway.WithPriority(ctx, call.Priority)
	}
	return ctx
}

func (r *run) tallyOf(name string) *tally {
	if t := r.tallies[name]; t != nil {
		return t
	}
	resource := r.guard.Resource(name) // which has another name if the table is full
	t := r.tallies[resource.Name()]
	if t == nil {
		t = &tally{resource: resource, Resource: Resource{Name: resource.Name()}}
		r.tallies[t.Name] = t
	}
	return t
}

func (f *flight) decide(permit spillway.Permit, err error) {
	r, t, failed := f.run, f.tally, f.outcome == admit.Failure
	point := r.pointAt(t, f.arrived)
	t.Calls++
	point.Calls++
	if failed {
		t.Failed++
		point.Failed++
	}
	refusal, refused := errors.AsType[*spillway.Rejection](err)
	if refusal = cmp.Or(refusal, f.dryRun); refusal != nil {
		point.Refused++
		t.refuse(refusal, !refused, failed)
	}
	if err != nil {
		f.retire()
		return
	}
	if wait := r.now() - f.arrived; wait > 0 {
		t.Delayed++
		t.LongestDelay = max(t.LongestDelay, wait)
	}
	f.permit = permit
	r.set(&f.landing, f.took)
}

func (f *flight) land() {
	f.permit.Finish(f.outcome)
	f.retire()
}

func (f *flight) expire(permit spillway.Permit) {
	if permit != f.permit || !f.run.stop(&f.landing) {
		return // the timer was not this call's limit, and the call has ended
	}
	f.tally.TimedOut++
	if f.outcome == admit.Failure {
		f.tally.TimedOutFailed++
	}
	permit.Finish(admit.Failure)
	f.retire()
}

func (f *flight) retire() {
	f.run.spare = append(f.run.spare, f)
	f.run.inFlight--
}

// note hears of the Guard's events.
func (r *run) note(e spillway.Event) {
	if t := r.tallies[e.Resource]; t != nil && e.Breaker != nil {
		r.transition(t, e)
	}
}

// finish lets the last calls end, and reports.
func (r *run) finish() *Report {
	last := r.now()
	for r.inFlight > 0 && r.step(never) {
	}
	report := &Report{Start: r.start, End: r.start.Add(last), Calls: r.calls, LateCalls: r.late, Interval: r.width}
	for _, t := range r.tallies {
		report.Resources = append(report.Resources, r.conclude(t, last))
	}
	slices.SortFunc(report.Resources, func(a, b Resource) int {
		return cmp.Or(cmp.Compare(b.Refused+b.TimedOut, a.Refused+a.TimedOut), cmp.Compare(b.Calls, a.Calls), cmp.Compare(a.Name, b.Name))
	})
	return report
}
