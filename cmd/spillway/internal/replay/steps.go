package replay

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"time"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/pattern"
)

// stepsEpoch is the time of at_ms 0. It is a whole hour.
var stepsEpoch = time.UnixMilli(1_700_002_800_000).UTC()

// maxHeldSteps bounds the calls that await their finish, and the answers that
// await an earlier one.
const maxHeldSteps = 1_000_000

// A step is one line of input. Other members are passed over, so that a trace
// with its expected answers can be given as it is.
type step struct {
	AtMS    *float64        `json:"at_ms"`
	Op      string          `json:"op"`
	ID      json.RawMessage `json:"id"`
	Outcome string          `json:"outcome"`
}

// A decision is the answer to one step.
type decision struct {
	// Allowed is set for an acquire.
	Allowed *bool `json:"allowed,omitempty"`
	// WaitMS is set for an allowed acquire: how long it waited, rounded down.
	WaitMS *int64 `json:"wait_ms,omitempty"`
	// WaitNS is the exact wait, if that is not a whole number of milliseconds.
	WaitNS int64 `json:"wait_ns,omitempty"`
	// State is that of the resource's breakers after the step.
	State string `json:"state"`
	// Reason is the kind of rule that refused.
	Reason string `json:"reason,omitempty"`
}

// Steps reads steps, one JSON object to a line, and writes a decision for each.
// A step either acquires a permit for the resource or finishes an earlier one.
func Steps(rules spillway.Rules, resource string, in io.Reader, out io.Writer) error {
	w, err := newWorld(stepsEpoch, spillway.Config{Rules: rules}, nil)
	if err != nil {
		return err
	}
	defer w.close()
	buffered := bufio.NewWriter(out)
	s := stepper{world: w, resource: w.guard.Resource(resource), calls: map[string]*steppedCall{}, out: json.NewEncoder(buffered)}
	lines := bufio.NewScanner(flushFirst{transform.NewReader(in, unicode.BOMOverride(transform.Nop)), buffered})
	number := 1
	for ; lines.Scan(); number++ {
		if err := s.take(lines.Bytes()); err != nil {
			return errors.Join(fmt.Errorf("line %d: %w", number, err), buffered.Flush())
		}
		if err := s.write(); err != nil {
			return err
		}
	}
	if err := lines.Err(); errors.Is(err, bufio.ErrTooLong) {
		return fmt.Errorf("line %d: longer than 64 KiB; each step must be on a line of its own", number)
	} else if err != nil {
		return fmt.Errorf("line %d: %w", number, err)
	}
	w.drain(&w.parked)
	return errors.Join(s.write(), buffered.Flush())
}

// Governs reports whether any of rules applies to the resource.
func Governs(rules spillway.Rules, resource string) bool {
	for key := range rules.Resources {
		if pattern.Parse(key).Match(resource) {
			return true
		}
	}
	return false
}

// flushFirst sends the answers so far before it reads, for a program that waits
// for each before it writes the next step.
type flushFirst struct {
	in  io.Reader
	out *bufio.Writer
}

func (f flushFirst) Read(p []byte) (int, error) {
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	return f.in.Read(p)
}

type stepper struct {
	*world
	resource *spillway.Resource
	calls    map[string]*steppedCall // by id, until they finish
	unsent   []*answer               // the first may still be waiting
	out      *json.Encoder
}

type answer struct {
	decision
	known bool
}

type steppedCall struct {
	permit  *spillway.Permit  // once admitted
	outcome *spillway.Outcome // once finished, which may be sooner
	twice   bool              // its id is also that of a call that still runs
}

func (s *stepper) take(line []byte) error {
	if len(bytes.TrimSpace(line)) == 0 {
		return nil
	}
	var st step
	err := json.Unmarshal(line, &st)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		return fmt.Errorf("%s cannot be a JSON %s", cmp.Or(wrong.Field, "a step"), wrong.Value)
	} else if err != nil {
		return fmt.Errorf("not a step, which is one JSON object on one line: %w", err)
	}
	if st.AtMS == nil || *st.AtMS < 0 || *st.AtMS > float64(check.MaxDuration.Milliseconds()) {
		return errors.New("a step needs at_ms, from 0 to a year")
	}
	at := time.Duration(math.Round(*st.AtMS * float64(time.Millisecond)))
	if at < s.now() {
		return fmt.Errorf("at_ms %v is earlier than the previous step's", *st.AtMS)
	}
	s.advance(at)
	a := &answer{}
	switch st.Op {
	case "acquire":
		if s.parked >= maxInFlight || len(s.calls) >= maxHeldSteps || len(s.unsent) >= maxHeldSteps {
			return errors.New("too many calls are waiting or unfinished; leave out the id of one that never finishes")
		}
		s.acquire(string(st.ID), a)
	case "finish":
		if err := s.finish(st); err != nil {
			return err
		}
		a.known = true
	default:
		return fmt.Errorf("op must be acquire or finish, not %.40q", st.Op)
	}
	a.State = s.resource.Snapshot().State.String()
	s.unsent = append(s.unsent, a)
	return nil
}

func (s *stepper) acquire(id string, a *answer) {
	call, arrived := &steppedCall{}, s.now()
	if earlier := s.calls[id]; earlier != nil {
		call.twice = earlier.twice || earlier.permit != nil
	}
	s.calls[id] = call
	decided := func(permit spillway.Permit, err error) {
		a.known, a.Allowed = true, new(err == nil)
		if err != nil {
			a.Reason = reasonOf(err)
			return
		}
		wait := s.now() - arrived
		if a.WaitMS = new(wait.Milliseconds()); wait%time.Millisecond != 0 {
			a.WaitNS = wait.Nanoseconds()
		}
		call.permit = &permit
		if call.outcome != nil {
			permit.Finish(*call.outcome)
		}
	}
	expired := func(permit spillway.Permit) { permit.Finish(spillway.Failure) }
	s.arrive(&arrival{ctx: context.Background(), resource: s.resource, took: never, decided: decided, expired: expired})
}

// finish ends a call. If that was refused, as it may not have been where the
// steps were recorded, nothing happens.
func (s *stepper) finish(st step) error {
	call := s.calls[string(st.ID)]
	if call == nil {
		return fmt.Errorf("no unfinished acquire has the id %.40s", st.ID)
	}
	if call.twice {
		return fmt.Errorf("two unfinished acquires have the id %.40s", st.ID)
	}
	for _, outcome := range []spillway.Outcome{spillway.Success, spillway.Failure, spillway.Ignored} {
		if st.Outcome == outcome.String() {
			call.outcome = &outcome
		}
	}
	if call.outcome == nil {
		return fmt.Errorf("outcome must be success, failure or ignored, not %.40q", st.Outcome)
	}
	delete(s.calls, string(st.ID))
	if call.permit != nil {
		call.permit.Finish(*call.outcome)
		s.settle()
	}
	return nil
}

func (s *stepper) write() error {
	for ; len(s.unsent) > 0 && s.unsent[0].known; s.unsent = s.unsent[1:] {
		if err := s.out.Encode(s.unsent[0].decision); err != nil {
			return err
		}
	}
	return nil
}

// reasonOf names the cause of an error from Enter, which is a refusal unless the
// deadline passed during a wait.
func reasonOf(err error) string {
	if refusal, ok := errors.AsType[*spillway.Rejection](err); ok {
		return refusal.Reason.String()
	}
	return "deadline"
}
