package spillredis

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/internal/ruledoc"
)

// What an instance reports in place of the digest of its rule file.
const (
	noFile    = "none"  // it follows the fleet
	localFile = "local" // it has LocalRules
)

// An Origin says how rules came to be a fleet's.
type Origin string

// The origins of a [Revision].
const (
	OriginDeploy   Origin = "deploy"   // an instance came with a new rule file
	OriginEdit     Origin = "edit"     // [spillway.Guard.Edit], as from a console
	OriginPush     Origin = "push"     // [Push]
	OriginRestore  Origin = "restore"  // an instance put them back after Redis lost them
	OriginRollback Origin = "rollback" // most instances went back to an earlier file
)

// A Revision is one version of a fleet's rules.
type Revision struct {
	// Version is a number that counts up, a hyphen and a digest of Text.
	Version string
	// Time is when it was made, by Redis's clock.
	Time   time.Time
	Origin Origin
	// By is the instance that made it, or the name given to Push.
	By   string
	Text []byte

	file string // the digest of the rule file that it stands for, or noFile
}

func newRevision(fields map[string]string) Revision {
	made, _ := strconv.ParseInt(fields["made"], 10, 64)
	return Revision{fields["version"], time.UnixMilli(made), Origin(fields["origin"]), fields["by"], []byte(fields["text"]), fields["file"]}
}

func (r Revision) digest() string {
	_, digest, _ := strings.Cut(r.Version, "-")
	return digest
}

func digest(text []byte) string {
	sum := sha256.Sum256(text)
	return fmt.Sprintf("%x", sum[:6])
}

// Push validates the text of a rule file, and puts it in force on every instance of
// app's fleet, whichever file they were deployed with. By names the author, for the
// history. Invalid rules give [spillway.RuleErrors]. While any instance takes its
// rules from a config centre, Push fails with [spillway.ErrReadOnly].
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
	// A hung Redis is not left a push to carry out later.
	if _, err := s.leading(ctx); err != nil {
		return Revision{}, err
	}
	return s.write(ctx, rand.Text(), Revision{Origin: OriginPush, By: by, Text: text, file: noFile}, "")
}

// History returns the last 50 revisions of the rules of app's fleet. The first is
// the one that most instances run, and the others follow, newest first.
func History(ctx context.Context, client redis.UniversalClient, app string) ([]Revision, error) {
	s, err := newStore(client, app)
	if err != nil {
		return nil, err
	}
	head, err := s.leading(ctx)
	if err != nil {
		return nil, err
	}
	entries, err := within(ctx, func() ([]redis.XMessage, error) {
		return client.XRevRange(ctx, s.keys("history")[0], "+", "-").Result()
	})
	if err != nil {
		return nil, err
	}
	var revisions []Revision
	for _, entry := range entries {
		values := map[string]string{}
		for name, value := range entry.Values {
			values[name] = fmt.Sprint(value)
		}
		revisions = append(revisions, newRevision(values))
	}
	if head.Version == "" {
		return revisions, nil
	}
	if i := slices.IndexFunc(revisions, func(r Revision) bool { return r.Version == head.Version }); i >= 0 {
		head = revisions[i]
		revisions = slices.Delete(revisions, i, i+1)
	}
	return slices.Insert(revisions, 0, head), nil
}

// leading returns the revision of the leading file. Its Version is empty if there is none.
func (s *store) leading(ctx context.Context) (Revision, error) {
	names := []string{"version", "made", "origin", "by", "text"}
	values, err := within(ctx, func() ([]any, error) { return s.client.HMGet(ctx, s.keys("rules")[0], names...).Result() })
	fields := map[string]string{}
	for i, value := range values {
		fields[names[i]], _ = value.(string)
	}
	return newRevision(fields), err
}

// A syncRequest is what an instance knows of its rules; see sync.lua.
type syncRequest struct {
	known    Revision
	ownSince time.Time // zero for a follower
	stay     bool      // a follower wants the revision of known.file, whichever leads
}

// sync returns the revision to run, whose Version is empty if there is none.
// Restored reports that Redis had lost the known one.
func (s *store) sync(ctx context.Context, q syncRequest) (r Revision, restored bool, err error) {
	age := ""
	if !q.ownSince.IsZero() {
		age = strconv.FormatInt(time.Since(q.ownSince).Milliseconds(), 10)
	}
	reply, err := s.run(ctx, "sync", s.ruleKeys(), s.ruleArgs(q.known, "age", age, "stay", q.stay)...).Result()
	answer := fields(reply)
	return newRevision(answer), answer["restored"] == "1", err
}

// edit replaces the revision of file, or fails with spillway.ErrConflict if that
// is no longer the expected version. The same edit, sent again, succeeds again.
func (s *store) edit(ctx context.Context, file, expected string, text []byte, by string) (Revision, error) {
	receipt := digest([]byte(file+" "+expected)) + digest(text)
	return s.write(ctx, receipt, Revision{Origin: OriginEdit, By: by, Text: text, file: file}, expected)
}

func (s *store) write(ctx context.Context, receipt string, r Revision, expected string) (Revision, error) {
	keys := append(s.ruleKeys(), s.keys("receipt:"+receipt)...)
	reply, err := s.change(ctx, "write", keys, s.ruleArgs(r, "expected", expected)...).Result()
	if errors.Is(err, redis.Nil) {
		err = spillway.ErrConflict
	} else if reply == "shared" {
		err = errShared
	}
	if err != nil {
		return Revision{}, err
	}
	return newRevision(fields(reply)), nil
}

// ruleKeys and ruleArgs are what revisions.lua takes.
func (s *store) ruleKeys() []string {
	return s.keys("rules", "files", "instances", "history", "published")
}

func (s *store) ruleArgs(r Revision, more ...any) []any {
	return append(more, "channel", s.channel(), "life", instanceLife.Milliseconds(), "file", r.file, "digest", digest(r.Text),
		"version", r.Version, "made", r.Time.UnixMilli(), "origin", string(r.Origin), "by", r.By, "text", r.Text)
}
