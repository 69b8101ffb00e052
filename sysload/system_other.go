//go:build !linux && !darwin && !windows

package sysload

import "io/fs"

func systemRoot() fs.FS { return nil }

func askHost(*Stats) {}
