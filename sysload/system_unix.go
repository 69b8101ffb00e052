//go:build unix

package sysload

import (
	"syscall"
	"time"
)

func processTime() counter {
	var usage syscall.Rusage
	if syscall.Getrusage(syscall.RUSAGE_SELF, &usage) != nil {
		return counter{}
	}
	spent := time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	return counter{from: "getrusage (this process)", count: spent.Seconds()}
}
