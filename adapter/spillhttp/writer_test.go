package spillhttp_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/spillway/spillway/adapter/spillhttp"
)

// An opaque writer is other middleware's, and hides all but Unwrap.
type opaque struct{ http.ResponseWriter }

func (w opaque) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestHijackThroughAnotherWrapperLiftsTheTimeout(t *testing.T) {
	t.Parallel()
	g := newGuard(t, resources{"*": {Timeout: new(brief)}})
	h := spillhttp.Middleware(g)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		time.Sleep(brief + brief/5)
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n", context.Cause(r.Context()))
	}))
	s := start(t, false, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { h.ServeHTTP(opaque{w}, r) }))
	if _, body, err := fetch(s.Client(), s.URL); body != "<nil>" {
		t.Errorf("the context ended with %q, %v", body, err)
	}
	wantCounts(t, g, counts{1, 0, 0, 0})
}

// A sendfileWriter notes what it is asked to copy from.
type sendfileWriter struct {
	*httptest.ResponseRecorder
	from io.Reader
}

func (w *sendfileWriter) ReadFrom(src io.Reader) (int64, error) {
	w.from = src
	return io.Copy(w.ResponseRecorder, src)
}

func TestShortFileIsLeftToTheConnection(t *testing.T) {
	w, file := &sendfileWriter{ResponseRecorder: httptest.NewRecorder()}, io.LimitReader(strings.NewReader("content"), 7)
	spillhttp.Middleware(newGuard(t, nil))(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.Copy(w, file)
	})).ServeHTTP(w, httptest.NewRequest(http.MethodGet, "/", nil))
	if w.from != file || w.Body.String() != "content" {
		t.Errorf("copied %q from %T", w.Body, w.from)
	}
}
