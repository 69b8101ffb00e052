package main

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/console"
)

func addDrillFlags(cmd *cobra.Command, request *console.OverrideRequest) {
	cmd.Flags().Var((*share)(&request.Share), "share", "the share of calls to affect, such as 20%")
	cobra.CheckErr(cmd.MarkFlagRequired("share"))
	if request.Action == spillway.DrillDelay {
		cmd.Flags().StringVar(&request.Delay, "by", "", "how long each is delayed, as a `duration` such as 2s")
		cobra.CheckErr(cmd.MarkFlagRequired("by"))
	}
}

// A share is a flag that is written as 20% or 0.2.
type share float64

func (s *share) Set(text string) error {
	number, percent := strings.CutSuffix(text, "%")
	value, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if percent {
		value /= 100
	}
	// A bare 1 may mean one call in a hundred, or all.
	if err != nil || !(value > 0 && value <= 1) || value == 1 && !percent {
		return errors.New("write a share over 0% and up to 100%, such as 20%")
	}
	*s = share(value)
	return nil
}

func (s *share) String() string { return strconv.FormatFloat(float64(*s), 'g', -1, 64) }
func (*share) Type() string     { return "percent" }
