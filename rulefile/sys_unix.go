//go:build linux || darwin || freebsd || netbsd || openbsd || dragonfly

package rulefile

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"
)

// lock keeps other processes from saving a rule file in dir until dir is closed.
// It is on the directory because saving replaces the file.
func lock(ctx context.Context, dir *os.File) error {
	const pause, tries = 10 * time.Millisecond, 1000
	for range tries {
		// A file system that has no locks is no reason not to save.
		if err := syscall.Flock(int(dir.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); !errors.Is(err, syscall.EWOULDBLOCK) {
			return ctx.Err()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
	}
	return fmt.Errorf("%s: locked by another program for over %v", dir.Name(), pause*tries)
}

func mayWrite(path string) error {
	const writeOK = 2
	if err := syscall.Access(path, writeOK); err != nil {
		return &fs.PathError{Op: "write", Path: path, Err: err}
	}
	return nil
}

// keepOwner gives f the group and owner of old, as far as this process may.
func keepOwner(f *os.File, old fs.FileInfo) {
	if stat, ok := old.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(-1, int(stat.Gid))
		_ = f.Chown(int(stat.Uid), -1)
	}
}
