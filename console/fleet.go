package console

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spillway/spillway"
)

const (
	fleetTimeout = 2 * time.Second
	// fleetWait is how long a frame waits for the fleet before it uses the last reading.
	fleetWait = 300 * time.Millisecond
	// fleetFresh is under frameEvery, so that each frame gets a reading of its own.
	fleetFresh = frameEvery * 3 / 4
)

// A Fleet joins the instances of one service; package spillredis has one. Its
// methods must be safe for concurrent use, and return when ctx ends.
//
// An instance that disappears is shown as silent. If the Fleet also has a method
// Silent, as spillredis's does, an instance that Silent does not list is shown as
// stopped.
type Fleet interface {
	// Instances returns the latest snapshot of each live instance, this one
	// included. It is called about once a second while a page is open, and every
	// five seconds for five minutes more. The result is not modified.
	Instances(ctx context.Context) ([]Instance, error)
	// Override applies o on every instance, this one included, and on those that
	// start while it lasts. It takes a name as [spillway.Guard.Override] does.
	Override(ctx context.Context, resource string, o spillway.Override) error
}

// An Instance is one process of a [Fleet].
type Instance struct {
	// ID is unique, and fit to be shown, such as the name of a pod.
	ID string `json:"id"`
	// Local reports that it is this process.
	Local    bool              `json:"local"`
	Snapshot spillway.Snapshot `json:"snapshot"`
}

// A fleetReading is one answer of the Fleet, compared and summed up. It never changes.
type fleetReading struct {
	taken   time.Time
	members []member      // by ID
	rows    []instanceRow // the members, then those that have gone; with err, as last known
	absent  []absence
	rules   spillway.RulesStatus // of the console's own Guard
	err     error
}

// A fleetWatch reads the fleet for all viewers, on one goroutine at a time, so
// that a store that hangs holds up no frame for long.
type fleetWatch struct {
	history fleetHistory
	roll    roll

	mu        sync.Mutex
	last      *fleetReading
	pending   chan struct{} // closed when the reading under way is done; nil if none is
	looked    time.Time     // when a viewer last asked
	following bool
}

// readFleet returns a fresh reading or, if that takes longer than wait, the last.
func (c *Console) readFleet(wait time.Duration) *fleetReading {
	f := &c.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.last != nil && time.Since(f.last.taken) < fleetFresh {
		return f.last
	}
	if f.pending == nil && c.life.Err() == nil {
		f.pending = make(chan struct{})
		c.working.Go(c.refreshFleet)
	}
	if f.last == nil {
		wait = fleetTimeout // there is nothing to show meanwhile
	}
	pending := f.pending
	f.mu.Unlock()
	select {
	case <-pending:
	case <-time.After(wait):
	case <-c.life.Done():
	}
	f.mu.Lock()
	if f.last == nil {
		return &fleetReading{rows: []instanceRow{}, err: errors.New("the fleet's store has not answered")}
	}
	return f.last
}

func (c *Console) refreshFleet() {
	f := &c.fleet
	reading := c.newFleetReading()
	if reading.err == nil {
		f.history.record(reading)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if reading.err != nil {
		f.roll.failed = reading.taken
		if f.last != nil {
			reading.rows, reading.absent = f.last.rows, f.last.absent
		}
	}
	close(f.pending)
	f.last, f.pending = reading, nil
}

func (c *Console) newFleetReading() (reading *fleetReading) {
	reading = &fleetReading{rows: []instanceRow{}}
	defer func() {
		// No server recovers for this goroutine, and the console must not end the service.
		if v := recover(); v != nil {
			reading.members, reading.err = nil, fmt.Errorf("reading the fleet panicked: %v", v)
		}
		reading.taken = time.Now()
	}()
	ctx, cancel := context.WithTimeout(c.life, fleetTimeout)
	defer cancel()
	reading.rules = c.guard.Snapshot().Rules
	instances, err := c.config.Fleet.Instances(ctx)
	var silent map[string]time.Time
	if reporter, ok := c.config.Fleet.(silenceReporter); ok && err == nil {
		silent, err = reporter.Silent(ctx)
	}
	if err != nil {
		reading.err = err
		return reading
	}
	current := c.currentVersion(ctx, reading.rules.Version, instances)
	for _, instance := range instances {
		instance.Snapshot.Resources = sortedByName(instance.Snapshot.Resources)
		old := current != "" && instance.Snapshot.Rules.Version != current
		reading.members = append(reading.members, member{Instance: instance, oldRules: old})
	}
	slices.SortFunc(reading.members, func(a, b member) int { return strings.Compare(a.ID, b.ID) })
	markOutliers(reading.members)
	for _, m := range reading.members {
		reading.rows = append(reading.rows, newInstanceRow(m))
	}
	reading.absent = c.fleet.roll.call(time.Now(), reading.members, silent)
	reading.rows = append(reading.rows, absentRows(time.Now(), reading.absent)...)
	return reading
}

func sortedByName(resources []spillway.ResourceSnapshot) []spillway.ResourceSnapshot {
	byName := func(a, b spillway.ResourceSnapshot) int { return strings.Compare(a.Name, b.Name) }
	if slices.IsSortedFunc(resources, byName) {
		return resources
	}
	return slices.SortedFunc(slices.Values(resources), byName)
}

// currentVersion is the version of the rules that every instance should have.
// Where they differ the source decides, for this process may be the one behind.
func (c *Console) currentVersion(ctx context.Context, own string, instances []Instance) string {
	differs := func(i Instance) bool { return i.Snapshot.Rules.Version != own }
	if source := c.guard.Source(); source != nil && slices.ContainsFunc(instances, differs) {
		if doc, err := source.Read(ctx); err == nil {
			return doc.Version
		}
	}
	return own
}

// followFleet keeps the charts going for a while after the last look, and for
// good if the console has nothing else to do.
func (c *Console) followFleet() {
	f := &c.fleet
	f.mu.Lock()
	defer f.mu.Unlock()
	f.looked = time.Now()
	if f.following || c.life.Err() != nil {
		return
	}
	f.following = true
	c.working.Go(func() {
		for c.life.Err() == nil && f.stillFollowing(c.config.FleetOnly) {
			c.readFleet(fleetTimeout)
			select {
			case <-time.After(historyStep):
			case <-c.life.Done():
			}
		}
	})
}

// stillFollowing reports whether to read the fleet again. If not, it lets go of all that was read.
func (f *fleetWatch) stillFollowing(always bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.following = always || time.Since(f.looked) < historyLength
	if !f.following {
		f.last = nil
		f.history.forget()
	}
	return f.following
}
