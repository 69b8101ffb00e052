package main

import (
	"encoding/json"
	"fmt"
	"io"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/admit"
	"github.com/spillway/spillway/sysload"
)

// minSysloadInterval spans a few periods of a CPU quota. Use over less is noise.
const minSysloadInterval = 250 * time.Millisecond

func newSysloadCommand() *cobra.Command {
	var (
		span   time.Duration
		asJSON bool
	)
	cmd := &cobra.Command{
		Use:   "sysload",
		Short: "Show the CPU and memory limits and usage detected here, with their sources",
		Long: `Show the CPU and memory limits and usage detected here, with their sources.

Run it inside the service's container. Take the suggested load threshold while
the service is idle.`,
		Args: noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if span < minSysloadInterval {
				return fmt.Errorf("--interval must be at least %v, not %v", minSysloadInterval, span)
			}
			reader := sysload.System()
			reader.Read(time.Now())
			if err := admit.NewTimeline(nil).Sleep(cmd.Context(), span, nil); err != nil {
				return err
			}
			stats := reader.Read(time.Now())
			if asJSON {
				encoder := json.NewEncoder(cmd.OutOrStdout())
				encoder.SetIndent("", "  ")
				return encoder.Encode(stats)
			}
			return printSysload(cmd.OutOrStdout(), stats)
		},
	}
	cmd.Flags().DurationVar(&span, "interval", time.Second, "how long to measure CPU use for")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, with null for what is unknown")
	return cmd
}

func printSysload(w io.Writer, s sysload.Stats) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	row := func(name, value string, from sysload.Source) {
		if !from.Known() {
			value, from = "unknown", "-"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\n", name, value, from)
	}
	percent := func(share float64) string { return fmt.Sprintf("%.1f%%", 100*share) }
	mebibytes := func(bytes uint64) string { return fmt.Sprintf("%.1f MiB", float64(bytes)/(1<<20)) }

	row("FIGURE", "VALUE", "SOURCE")
	row("CPU limit, in cores", fmt.Sprintf("%.4g", s.CPULimit), s.Sources.CPULimit)
	row("CPU used", percent(s.CPUUsed), s.Sources.CPUUsed)
	row("CPU periods throttled", percent(s.CPUThrottled), s.Sources.CPUThrottled)
	row("CPU pressure", percent(s.CPUPressure), s.Sources.CPUPressure)
	row("Memory limit", mebibytes(s.MemoryLimit), s.Sources.MemoryLimit)
	if s.Sources.MemoryHigh.Known() {
		row("Memory high", mebibytes(s.MemoryHigh), s.Sources.MemoryHigh)
	}
	row("Memory used", mebibytes(s.MemoryUsed), s.Sources.MemoryUsed)
	row("  of it, mapped files", mebibytes(s.MappedFiles), s.Sources.MappedFiles)
	if share, known := s.MemoryShare(); known {
		row("Memory share, to shed on", percent(share), "memory used less mapped files and garbage, over the limit")
	}
	row("Working set", mebibytes(s.WorkingSet), s.Sources.WorkingSet)
	row("Memory pressure", percent(s.MemoryPressure), s.Sources.MemoryPressure)
	row("Host CPUs", fmt.Sprint(s.HostCPUs), s.Sources.HostCPUs)
	row("Host load, 1/5/15 min", fmt.Sprintf("%.2f %.2f %.2f", s.Load1, s.Load5, s.Load15), s.Sources.Load)
	var formula sysload.Source
	load, known := s.SuggestedLoad()
	if known {
		formula = "(2 x 1-minute load + 3 x host CPUs) / 5, if the service is idle now"
	}
	row("Suggested load threshold", fmt.Sprintf("%.3f", load), formula)
	return table.Flush()
}
