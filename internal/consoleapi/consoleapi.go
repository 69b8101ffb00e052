// Package consoleapi holds the messages that the console and the command line
// share, and the client that sends them.
package consoleapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spillway/spillway"
)

const (
	timeout  = 15 * time.Second
	maxReply = 1 << 20
)

// Errors for the refusals that the caller can mend.
var (
	ErrToken  = errors.New("the token is missing or wrong")
	ErrUnseen = errors.New("there is no such resource")
)

// A Problem is the body of every error of the API.
type Problem struct {
	Error  string              `json:"error"`
	Faults spillway.RuleErrors `json:"faults,omitempty"`
	// Unseen is the resource that was not found, if that is the problem.
	Unseen string `json:"unseen,omitempty"`
}

// An OverrideRequest is the body of POST api/overrides.
type OverrideRequest struct {
	Resource string          `json:"resource"`
	Action   spillway.Action `json:"action"`
	// For is a duration and not a time, so that the caller's clock does not matter.
	For    string `json:"for,omitempty"`
	Reason string `json:"reason,omitempty"`
	// Local keeps the override from the fleet, for when its store is away.
	Local bool `json:"local,omitempty"`
	// Unseen allows a name that no instance has, which is otherwise taken for a slip.
	Unseen bool `json:"unseen,omitempty"`
}

// An OverrideReply says what was done.
type OverrideReply struct {
	Resource string `json:"resource"`
	spillway.Override
	Fleet bool `json:"fleet"`
	// DryRun warns that the resource's rules are off or in a dry run, and so is the override.
	DryRun bool `json:"dry_run,omitempty"`
}

// String says it in words.
func (r OverrideReply) String() string {
	text := r.Resource + ": " + map[spillway.Action]string{
		spillway.ForceOpen:   "forced open",
		spillway.ForceClosed: "forced closed",
		spillway.Release:     "released",
		spillway.Reset:       "reset",
	}[r.Action]
	if r.Fleet {
		text += " on every instance"
	}
	if !r.Until.IsZero() {
		text += " until " + r.Until.Local().Format(time.DateTime+" MST")
	}
	if r.DryRun && r.Action == spillway.ForceOpen {
		text += "; but it refuses nothing, because its rules are off or in a dry run"
	}
	return text
}

// Override sends q to the console at address, which is a URL or a host and port.
func Override(ctx context.Context, address, token string, q OverrideRequest) (reply OverrideReply, err error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil {
		return reply, err
	}
	base.Fragment = "" // the address bar has the page's route there
	body, err := json.Marshal(q)
	if err != nil {
		return reply, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, base.JoinPath("api/overrides").String(), bytes.NewReader(body))
	if err != nil {
		return reply, err
	}
	request.Header.Set("Content-Type", "application/json")
	if token = strings.TrimSpace(token); token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	// Following a redirect would turn the POST into a GET.
	client := http.Client{Timeout: timeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return reply, err
	}
	defer response.Body.Close()
	return readReply(response, q)
}

func readReply(response *http.Response, q OverrideRequest) (OverrideReply, error) {
	var body struct {
		OverrideReply
		Problem
	}
	err := json.NewDecoder(io.LimitReader(response.Body, maxReply)).Decode(&body)
	switch {
	case err != nil, body.Error == "" && body.Action != q.Action:
		err = fmt.Errorf("%s answered %s, and not as a console does", response.Request.URL.Redacted(), response.Status)
	case response.StatusCode == http.StatusUnauthorized:
		err = ErrToken
	case body.Unseen != "":
		err = fmt.Errorf("%q: %w", q.Resource, ErrUnseen)
	case response.StatusCode != http.StatusOK:
		err = errors.New(body.Error)
	}
	return body.OverrideReply, err
}
