//go:build !(linux || darwin || freebsd || netbsd || openbsd || dragonfly)

package rulefile

import (
	"context"
	"io/fs"
	"os"
)

// These systems have no lock on a directory, and tell whether a file may be
// written only when it is tried.

func lock(ctx context.Context, _ *os.File) error { return ctx.Err() }

func mayWrite(string) error { return nil }

func keepOwner(*os.File, fs.FileInfo) {}
