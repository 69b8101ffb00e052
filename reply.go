package spillway

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spillway/spillway/internal/check"
	"github.com/spillway/spillway/internal/stats"
)

const (
	defaultReplyStatus = 200
	maxReplyBody       = 1 << 20
)

// ReplyRules is a fixed HTTP reply, called a stand-in, that is sent instead of a
// route's own when the request is refused, times out or fails. A caller that the
// callers rule denies never gets it.
type ReplyRules struct {
	// Status is from 200 to 599. The default is 200.
	Status int `yaml:"status,omitempty"`
	// Headers are sent with the body. The default Content-Type is guessed from it.
	Headers map[string]string `yaml:"headers,omitempty"`
	// Body is at most 1 MiB. The default is empty.
	Body string `yaml:"body,omitempty"`
	// DryRun counts the replies that would stand in, and sends none.
	DryRun bool `yaml:"dry_run,omitempty"`
	// Disabled switches the rule off.
	Disabled bool `yaml:"disabled,omitempty"`
}

// String says what the rule does.
func (c ReplyRules) String() string {
	body := "no body"
	if c.Body != "" {
		body = fmt.Sprintf("a body of %d bytes", len(c.Body))
	}
	return fmt.Sprintf("answers %d with %s when an HTTP request is refused, times out or fails", cmp.Or(c.Status, defaultReplyStatus), body)
}

// Validate returns nil, or an error that lists every problem in c.
func (c ReplyRules) Validate() error {
	var faults check.Faults
	switch {
	case c.Status != 0 && (c.Status < 200 || c.Status > 599):
		faults.Add("status", "must be from 200 to 599, not %d", c.Status)
	case c.Body != "" && slices.Contains([]int{204, 205, 304}, c.Status):
		faults.Add("body", "a reply with status %d cannot have one", c.Status)
	}
	if len(c.Body) > maxReplyBody {
		faults.Add("body", "must be at most 1 MiB, not %d bytes", len(c.Body))
	}
	var headers check.Faults
	seen := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(c.Headers)) {
		lower := strings.ToLower(name)
		if fault := headerFault(lower, c.Headers[name]); fault != "" {
			headers.Add(name, "%s", fault)
		} else if other, twice := seen[lower]; twice {
			headers.Add(name, "is the same header as %s", other)
		}
		seen[lower] = name
	}
	faults.Nest(headers.Err(), "headers")
	return faults.Err()
}

// headerFault says why a stand-in cannot have the header, whose name is in lower case.
func headerFault(name, value string) string {
	const token = "abcdefghijklmnopqrstuvwxyz0123456789!#$%&'*+-.^_`|~"
	switch {
	case name == "" || strings.Trim(name, token) != "":
		return "is not a valid header name"
	case strings.ContainsFunc(value, func(r rune) bool { return r < ' ' && r != '\t' || r == 0x7f }):
		return "must be one line, with no control characters"
	case (strings.HasSuffix(name, "cache-control") || name == "surrogate-control") && !strings.EqualFold(value, "no-store"):
		return "must be no-store, or a cache would serve the stand-in after the route has recovered"
	case strings.HasPrefix(name, "spillway-"),
		slices.Contains([]string{"content-length", "transfer-encoding", "connection", "trailer", "upgrade"}, name):
		return "is set by the server; leave it out"
	}
	return ""
}

// A StandIn is a resource's reply rule, for an adapter that serves HTTP.
type StandIn struct {
	r    *Resource
	rule rule[ReplyRules, stateless]
}

// StandIn returns r's reply rule, or nil if it has none or is exempt.
func (r *Resource) StandIn() *StandIn { return r.plan.Load().standIn }

// Use counts a request that needs the stand-in, and returns the reply, with its
// Status filled in. In a dry run, and for a nil StandIn, send is false.
func (s *StandIn) Use() (reply ReplyRules, send bool) {
	switch {
	case s == nil:
		return reply, false
	case s.rule.dry:
		s.r.count(stats.WouldStandIn)
		return reply, false
	}
	s.r.count(stats.StandIns)
	reply = s.rule.config
	reply.Status, reply.Headers = cmp.Or(reply.Status, defaultReplyStatus), maps.Clone(reply.Headers)
	return reply, true
}

func (c compiler) reply(p *plan) {
	e := c.layers.setting("reply")
	if rules := rulesOf[stateless](e, "reply", listOf(e.rules.Reply), c.dry); len(rules) > 0 && !p.exempt {
		p.standIn = &StandIn{c.r, rules[0]}
	}
}
