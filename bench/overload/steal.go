//go:build linux

package main

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"
)

// maxStolen is the share of the server's core that a hypervisor may keep before a
// run is made again. No shedder can serve with that time, and losing it while
// capacity is measured would flatter them all.
const maxStolen = 0.03

// stolenDuring returns the share of the server's core that a hypervisor kept while run ran.
func stolenDuring(run func() error) (float64, error) {
	began := time.Now()
	first, err := stolen()
	if err != nil {
		return 0, err
	}
	if err := run(); err != nil {
		return 0, err
	}
	last, err := stolen()
	return float64(last-first) / float64(time.Since(began)), err
}

func stolen() (time.Duration, error) {
	stat, err := os.ReadFile("/proc/stat")
	if err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(stat)) {
		if fields := strings.Fields(line); len(fields) > 8 && fields[0] == "cpu"+os.Getenv(coreVariable) {
			ticks, err := strconv.Atoi(fields[8])
			return time.Duration(ticks) * 10 * ms, err
		}
	}
	return 0, errors.New("/proc/stat has no line for the server's core")
}
