package spillway_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/breaker"
)

const advised = "timeout: 1s, breaker: {}"

var errShed = admit.Shed(errors.New("503"))

// A flow is steady calls of one kind, and what became of them.
type flow struct {
	priority spillway.Priority
	tenant   func(i int) string
	rate     int // a second
	// takes says whether the server takes the flow's next call.
	takes func() bool

	asked, sent, served int
}

func (c *flow) dropped() float64 { return 1 - float64(c.sent)/float64(c.asked) }

// capacity is a server that takes rate calls a second of any kind, and queues a few.
func capacity(rate float64) func() bool {
	tokens, last := 0.0, time.Now()
	return func() bool {
		tokens, last = min(tokens+rate*time.Since(last).Seconds(), max(rate/20, 2)), time.Now()
		if tokens < 1 {
			return false
		}
		tokens--
		return true
	}
}

func always() bool { return true }
func never() bool  { return false }

// offer plays flows for d, counting afresh.
func (f fixture) offer(d time.Duration, flows ...*flow) {
	for _, c := range flows {
		c.asked, c.sent, c.served = 0, 0, 0
	}
	for ms := range int(d.Milliseconds()) {
		for _, c := range flows {
			for c.asked < (ms+1)*c.rate/1000 {
				c.asked++
				ctx := spillway.WithPriority(f.Context(), c.priority)
				if c.tenant != nil {
					ctx = spillway.WithKey(ctx, "tenant", c.tenant(c.asked))
				}
				if err := f.r.Do(ctx, func(context.Context) error {
					if c.sent++; !c.takes() {
						return errShed
					}
					c.served++
					return nil
				}); errors.Is(err, spillway.ErrRejected) {
					f.is(err, spillway.ErrOverloaded)
				}
			}
		}
		time.Sleep(time.Millisecond)
	}
}

func (f fixture) between(what string, got, low, high float64) {
	f.Helper()
	if !(got >= low && got <= high) {
		f.Errorf("%s = %.3f, want %v to %v", what, got, low, high)
	}
}

func TestCallerKeepsASheddingServerFullAndSeesItRecover(t *testing.T) {
	for _, rate := range []int{20, 100, 500} {
		for times, drops := range map[int][2]float64{1: {0, 0}, 3: {0.1, 0.45}, 10: {0.5, 0.85}} {
			withDep(t, advised+", throttle: {}", func(f fixture) {
				critical := &flow{priority: spillway.Critical, rate: rate / 10, takes: always}
				normal := &flow{rate: times * rate * 8 / 10, takes: capacity(0.9 * float64(rate))}
				f.offer(time.Second, critical, normal)
				f.offer(4*time.Second, critical, normal)
				name := fmt.Sprintf("%dx %d a second: ", times, rate)
				f.between(name+"dropped", normal.dropped(), drops[0], drops[1])
				f.between(name+"useful", float64(normal.served)/min(4*0.9*float64(rate), float64(normal.asked)), 0.97, 1.03)
				equal(t, name+"critical calls served", critical.served, critical.asked)
				f.inState(breaker.Closed)

				normal.takes = always
				f.offer(600*time.Millisecond, critical, normal)
				f.offer(time.Second, critical, normal)
				equal(t, name+"served after recovery", normal.served, normal.asked)
			})
		}
	}
}

func TestLowestPriorityIsDroppedFirstWhenTheServerShedsAny(t *testing.T) {
	withDep(t, advised, func(f fixture) {
		server := capacity(200)
		low, critical := &flow{priority: spillway.Low, rate: 1000, takes: server}, &flow{priority: spillway.Critical, rate: 200, takes: server}
		f.offer(5*time.Second, low, critical)
		f.between("low dropped", low.dropped(), 0.4, 0.9)
		equal(t, "critical calls sent", critical.sent, critical.asked)
	})
}

func TestOneTenantsShedCallsCostTheOthersNothing(t *testing.T) {
	withDep(t, advised, func(f fixture) {
		heavy := &flow{tenant: func(int) string { return "heavy" }, rate: 2000, takes: capacity(100)}
		others := &flow{tenant: func(i int) string { return strconv.Itoa(i % 300) }, rate: 600, takes: always}
		unnamed := &flow{rate: 100, takes: always}
		once := &flow{tenant: func(i int) string { return "once" + strconv.Itoa(i) }, rate: 1000, takes: never}
		f.offer(3*time.Second, once, heavy, others, unnamed)
		f.between("heavy dropped", heavy.dropped(), 0.5, 0.9)
		equal(t, "others dropped", others.dropped()+unnamed.dropped()+once.dropped(), 0)
	})
}

func TestWhatIsDroppedWhenAShareIsShed(t *testing.T) {
	for _, test := range []struct {
		sections        string
		rate, shedOf100 int
		low, high       float64
		wouldRefuse     bool
	}{
		{advised, 1000, 2, 0, 0, false},
		{advised, 1000, 40, 0, 0, false},
		{advised, 1000, 100, 0.8, 0.9, false},
		{advised, 9, 100, 0, 0, false},
		{"", 1000, 100, 0, 0, false},
		{advised + ", disabled: true", 1000, 100, 0, 0, false},
		{advised + ", dry_run: true", 1000, 100, 0, 0, true},
		{"breaker: {dry_run: true}", 1000, 100, 0, 0, true},
	} {
		withDep(t, test.sections, func(f fixture) {
			n := 0
			c := &flow{rate: test.rate, takes: func() bool { n++; return n*37%100 >= test.shedOf100 }}
			f.offer(5*time.Second, c)
			f.between(fmt.Sprint(test), c.dropped(), test.low, test.high)
			equal(t, "would refuse", f.total().WouldRefuse.Overloaded > 0, test.wouldRefuse)
			equal(t, "shed", f.total().Shed, uint64(c.sent-c.served))
		})
	}
}

// A pressure rule sheds the same share, however little is sent.
func TestDropsStopWhenAFixedShareIsShed(t *testing.T) {
	for _, shedOf100 := range []int{60, 80} {
		withDep(t, advised, func(f fixture) {
			n := 0
			c := &flow{rate: 200, takes: func() bool { n++; return n*37%100 >= shedOf100 }}
			f.offer(30*time.Second, c)
			f.offer(31*time.Second, c)
			f.between("dropped", c.dropped(), 0, 0.03)
		})
	}
}

func TestShedReplyFreesAProbeAndRunsTheFallback(t *testing.T) {
	withDep(t, tripsAtOnce, func(f fixture) {
		f.is(f.do(fail), errDown)
		time.Sleep(5 * time.Second)
		got, _ := spillway.CallOr(f.Context(), f.r, valued(func(context.Context) error { return errShed }),
			func(context.Context, error) (string, error) { return "fallback", nil })
		equal(t, "answer", got, "fallback")
		f.inState(breaker.HalfOpen)
		f.is(f.do(succeed), nil)
		f.inState(breaker.Closed)
	})
}
