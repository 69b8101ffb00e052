package sysload

import (
	"encoding/binary"
	"io/fs"
	"syscall"
)

func systemRoot() fs.FS { return nil }

func askHost(s *Stats) {
	order := binary.NativeEndian
	if memory := order.Uint64(sysctl("hw.memsize", 8)); memory > 0 {
		s.MemoryLimit, s.Sources.MemoryLimit = memory, "sysctl hw.memsize"
	}
	// struct loadavg is three fixed-point averages, padding, and their scale.
	load := sysctl("vm.loadavg", 24)
	if scale := float64(order.Uint64(load[16:])); scale > 0 {
		s.Load1 = float64(order.Uint32(load[0:])) / scale
		s.Load5 = float64(order.Uint32(load[4:])) / scale
		s.Load15 = float64(order.Uint32(load[8:])) / scale
		s.Sources.Load = "sysctl vm.loadavg"
	}
}

// sysctl returns a binary value of n bytes, all zero if it cannot be read.
// syscall.Sysctl takes values for text, and drops a last byte of zero.
func sysctl(name string, n int) []byte {
	value := make([]byte, n)
	if text, err := syscall.Sysctl(name); err == nil {
		copy(value, text)
	}
	return value
}
