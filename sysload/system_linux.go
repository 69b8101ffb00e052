package sysload

import (
	"io/fs"
	"os"
	"syscall"
)

func systemRoot() fs.FS { return os.DirFS("/") }

// askHost serves a process that has no /proc.
func askHost(s *Stats) {
	var info syscall.Sysinfo_t
	if syscall.Sysinfo(&info) == nil && info.Totalram > 0 {
		//nolint:unconvert // Totalram has 32 bits on some architectures
		s.MemoryLimit, s.Sources.MemoryLimit = uint64(info.Totalram)*uint64(max(info.Unit, 1)), "sysinfo"
	}
}
