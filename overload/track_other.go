//go:build !unix

package overload

import "runtime"

// A yieldTrack goes round the run queue alone. The poller here takes no pipes.
type yieldTrack struct{}

func newTrack() track { return yieldTrack{} }

func (yieldTrack) lap()   { runtime.Gosched() }
func (yieldTrack) close() {}
