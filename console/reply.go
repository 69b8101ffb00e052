package console

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/spillway/spillway"
)

const (
	// patience is how long a client may take over one body, frame or reply.
	patience = 10 * time.Second
	// maxRequest bounds the JSON of a write, and leaves room for a long name and reason.
	maxRequest = 16 << 10
)

// A problem is the body of every error of the API.
type problem struct {
	Error  string              `json:"error"`
	Faults spillway.RuleErrors `json:"faults,omitempty"`
	// Unseen is the resource that was not found, if that is the problem.
	Unseen string `json:"unseen,omitempty"`
}

func fail(w http.ResponseWriter, status int, format string, args ...any) {
	reply(w, status, problem{Error: fmt.Sprintf(format, args...)})
}

func reply(w http.ResponseWriter, status int, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		fail(w, http.StatusInternalServerError, "%v", err)
		return
	}
	send(w, status, "application/json", append(body, '\n'))
}

func send(w http.ResponseWriter, status int, mediaType string, body []byte) {
	w.Header().Set("Content-Type", mediaType)
	limitWrite(w)
	w.WriteHeader(status)
	_, _ = w.Write(body) // there is nobody left to tell
}

// limitWrite keeps a client that stops reading from holding its slot. A writer
// that a middleware has wrapped may be unable to, and then goes without.
func limitWrite(w http.ResponseWriter) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(patience))
}

// readBody returns r's body, or answers r and reports false.
func readBody(w http.ResponseWriter, r *http.Request, limit int64) ([]byte, bool) {
	_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(patience)) // as in limitWrite
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, limit))
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		fail(w, http.StatusRequestEntityTooLarge, "the body is over the limit of %d KiB", limit>>10)
	} else if err != nil {
		fail(w, http.StatusBadRequest, "reading the body: %v", err)
	}
	return body, err == nil
}

// readJSON returns the value in r's body, or answers r and reports false.
func readJSON[T any](w http.ResponseWriter, r *http.Request) (value T, ok bool) {
	return readJSONUpTo[T](w, r, maxRequest)
}

func readJSONUpTo[T any](w http.ResponseWriter, r *http.Request, limit int64) (value T, ok bool) {
	body, ok := readBody(w, r, limit)
	if !ok {
		return value, false
	}
	decoder := json.NewDecoder(bytes.NewReader(body))
	decoder.DisallowUnknownFields() // a misspelt expiry must not mean for ever
	err := decoder.Decode(&value)
	if err == nil && decoder.More() {
		err = errors.New("it holds more than one value")
	}
	if err != nil {
		fail(w, http.StatusBadRequest, "the body is not the JSON that this route takes: %v", err)
	}
	return value, err == nil
}
