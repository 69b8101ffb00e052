package main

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
	"github.com/spillway/spillway/console"
)

const (
	consoleTimeout  = 15 * time.Second
	maxConsoleReply = 1 << 20
)

// An overrideReply is the console's answer: what was done, or an Error.
type overrideReply struct {
	console.OverrideReply
	Error  string `json:"error"`
	Unseen string `json:"unseen"`
}

// String says it in words.
func (r overrideReply) String() string {
	if r.NothingToEnd && r.Action == spillway.EndDrill {
		return r.Resource + ": no drill was running"
	} else if r.NothingToEnd {
		return r.Resource + ": there was nothing to release"
	}
	text := r.Resource + ": " + map[spillway.Action]string{
		spillway.ForceOpen:   "forced open",
		spillway.ForceClosed: "forced closed",
		spillway.Release:     "released",
		spillway.Reset:       "reset",
		spillway.DrillDelay:  fmt.Sprintf("drill delays %.4g%% of calls by %v", 100*r.Share, r.Delay),
		spillway.DrillFail:   fmt.Sprintf("drill fails %.4g%% of calls", 100*r.Share),
		spillway.EndDrill:    "drill ended",
	}[r.Action]
	if r.Fleet {
		text += " on every instance"
	}
	if !r.Until.IsZero() {
		text += " until " + r.Until.Local().Format(time.DateTime+" MST")
	}
	if r.DryRun && r.Action == spillway.ForceOpen {
		text += "; but it refuses nothing, because its rules are off or in a dry run"
	} else if r.DryRun && r.Action.IsDrill() {
		text += "; but it affects no call, because its rules are off or in a dry run"
	}
	return text
}

// sendOverride sends q to the console at address, which is a URL or a host and port.
func sendOverride(ctx context.Context, address, token string, q console.OverrideRequest) (reply overrideReply, err error) {
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil {
		return reply, errors.New("--console: write it like localhost:9090 or https://example.com/console/")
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
	client := http.Client{Timeout: consoleTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return reply, fmt.Errorf("no answer from the console at %s: %w", base.Redacted(), errors.Unwrap(err))
	}
	defer response.Body.Close()
	return readOverrideReply(response, q)
}

func readOverrideReply(response *http.Response, q console.OverrideRequest) (overrideReply, error) {
	var body overrideReply
	err := json.NewDecoder(io.LimitReader(response.Body, maxConsoleReply)).Decode(&body)
	switch {
	case err != nil, body.Error == "" && body.Action != q.Action:
		err = fmt.Errorf("%s answered %s and does not seem to be a Spillway console; check --console", response.Request.URL.Redacted(), response.Status)
	case response.StatusCode == http.StatusUnauthorized:
		err = errors.New("the token is missing or wrong; set SPILLWAY_TOKEN")
	case body.Unseen != "":
		err = fmt.Errorf("%q: there is no such resource; check the name, or add --unseen if it has not been called yet", q.Resource)
	case response.StatusCode != http.StatusOK:
		err = errors.New(body.Error)
	}
	return body, err
}
