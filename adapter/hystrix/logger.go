package hystrix

import (
	"bytes"
	"log/slog"
	"sync/atomic"
)

type logger interface {
	Printf(format string, items ...any)
}

// NoopLogger logs nothing.
type NoopLogger struct{}

// Printf does nothing.
func (NoopLogger) Printf(string, ...any) {}

// DefaultLogger is the logger until SetLogger is called.
var DefaultLogger = NoopLogger{}

var chosenLogger atomic.Pointer[logger]

// SetLogger makes l log circuits that open and close. A Guard given to
// [UseGuard] logs to its own logger instead. Any value with the method
// Printf(format string, items ...any) will do for l, such as a *log.Logger.
func SetLogger(l logger) { chosenLogger.Store(&l) }

// A printer passes the Guard's log lines to the chosen logger.
type printer struct{}

func (printer) Write(line []byte) (int, error) {
	if l := chosenLogger.Load(); l != nil && *l != nil {
		(*l).Printf("%s", string(bytes.TrimSpace(line)))
	}
	return len(line), nil
}

// withoutTime leaves the time to the chosen logger.
func withoutTime(_ []string, attr slog.Attr) slog.Attr {
	if attr.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return attr
}
