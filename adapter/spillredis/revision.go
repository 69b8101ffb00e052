package spillredis

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

// keptRevisions is the length of the history.
const keptRevisions = 50

// An Origin says how rules came to be a fleet's.
type Origin string

// The origins of a [Revision].
const (
	OriginDeploy  Origin = "deploy"  // an instance had rules that were never published
	OriginEdit    Origin = "edit"    // [spillway.Guard.Edit], as from a console
	OriginPush    Origin = "push"    // [Push]
	OriginRestore Origin = "restore" // an instance put them back after Redis lost them
)

// A Revision is one version of a fleet's rules.
type Revision struct {
	// Version is a number that counts up, a hyphen and a digest of Text.
	Version string
	// Time is when it was first published, by Redis's clock.
	Time   time.Time
	Origin Origin
	// By is the instance that published it, or the name given to Push.
	By   string
	Text []byte
}

func newRevision(fields map[string]string) Revision {
	made, _ := strconv.ParseInt(fields["made"], 10, 64)
	return Revision{fields["version"], time.UnixMilli(made), Origin(fields["origin"]), fields["by"], []byte(fields["text"])}
}

// number starts again from 1 in a store that was flushed and not restored.
func (r Revision) number() int {
	text, _, _ := strings.Cut(r.Version, "-")
	n, _ := strconv.Atoi(text)
	return n
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:6])
}

// Push validates the text of a rule file and makes it the rules of app's fleet,
// even if it was published before. By says who did it, for the history. Invalid
// rules are [spillway.RuleErrors].
func Push(ctx context.Context, client redis.UniversalClient, app string, text []byte, by string) (Revision, error) {
	s, err := newStore(client, app)
	if err != nil {
		return Revision{}, err
	}
	if _, err := ruledoc.Parse("", text); err != nil {
		return Revision{}, err
	}
	if text, err = ruledoc.UTF8(text); err != nil {
		return Revision{}, err
	}
	if _, _, err := s.read(ctx, nil); err != nil { // a hung Redis is not left a push to carry out later
		return Revision{}, err
	}
	return s.write(ctx, Revision{Origin: OriginPush, By: by, Text: text}, always)
}

// History returns the last 50 revisions of the rules of app's fleet, newest
// first. The first is the one in force.
func History(ctx context.Context, client redis.UniversalClient, app string) ([]Revision, error) {
	s, err := newStore(client, app)
	if err != nil {
		return nil, err
	}
	entries, err := within(ctx, func() ([]redis.XMessage, error) {
		return client.XRevRange(ctx, s.keys("history")[0], "+", "-").Result()
	})
	var revisions []Revision
	for _, entry := range entries {
		values := map[string]string{}
		for name, value := range entry.Values {
			values[name] = fmt.Sprint(value)
		}
		revisions = append(revisions, newRevision(values))
	}
	return revisions, err
}

// A condition is when to write; see write.lua.
type condition struct{ kind, version string }

var (
	always = condition{kind: "always"}
	ifNew  = condition{kind: "new"}
)

// ifVersion takes "" for a store that has no rules.
func ifVersion(version string) condition { return condition{"version", version} }

// write publishes r under a new version, unless it has one. It fails with
// spillway.ErrConflict if the condition does not hold.
func (s *store) write(ctx context.Context, r Revision, when condition) (Revision, error) {
	reply, err := s.run(ctx, "write", s.keys("rules", "published", "history"), when.kind, when.version, keptRevisions, s.channel(),
		r.Text, digest(r.Text), string(r.Origin), r.By, r.Version, r.Time.UnixMilli()).Result()
	if errors.Is(err, redis.Nil) {
		err = spillway.ErrConflict
	}
	if err != nil {
		return Revision{}, err
	}
	return newRevision(fields(reply)), nil
}

// keptDigests is how many of the published digests each instance remembers.
const keptDigests = 256

// read returns the present revision, whose Version is empty if there is none,
// and the latest digests published. Those in known count as published.
func (s *store) read(ctx context.Context, known []string) (r Revision, published []string, err error) {
	args := []any{keptDigests}
	for _, d := range known {
		args = append(args, d)
	}
	reply, err := s.run(ctx, "read", s.keys("rules", "published"), args...).Slice()
	if err != nil {
		return r, nil, err
	}
	if len(reply) != 2 {
		return r, nil, fmt.Errorf("unexpected reply of %d parts", len(reply))
	}
	digests, _ := reply[1].([]any)
	for _, d := range digests {
		published = append(published, fmt.Sprint(d))
	}
	return newRevision(fields(reply[0])), published, nil
}
