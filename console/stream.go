package console

import (
	"net/http"
	"time"
)

const (
	frameEvery = time.Second
	// streamLife ends each stream in time, and the page opens another. That frees
	// the slot of a viewer whose unread frames are too few to fill a socket, and
	// asks again whether it may read.
	streamLife = 5 * time.Minute
)

// serveStream sends the overview at once and then every second. Each viewer takes
// the latest on its own goroutine, so nothing queues for one that is slow.
func (c *Console) serveStream(w http.ResponseWriter, r *http.Request) {
	v, ok := c.viewFor(w, r)
	if !ok {
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	w.Header().Set("Cache-Control", "no-store, no-transform")
	w.Header().Set("X-Accel-Buffering", "no") // or nginx holds frames back
	for end := time.Now().Add(streamLife); v != nil && time.Now().Before(end); v = c.view(v.instance) {
		if sendFrame(w, v) != nil {
			return
		}
		select {
		case <-time.After(frameEvery - time.Since(v.taken)):
		case <-r.Context().Done():
			return
		case <-c.life.Done():
			return
		}
	}
}

func sendFrame(w http.ResponseWriter, v *view) error {
	frame, err := v.frame()
	if err != nil {
		return err
	}
	limitWrite(w)
	for _, part := range [][]byte{[]byte("data: "), frame, []byte("\n\n")} {
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return http.NewResponseController(w).Flush()
}
