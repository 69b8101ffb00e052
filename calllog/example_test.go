package calllog_test

import (
	"context"
	"log"
	"os"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/calllog"
)

func ExampleCreate() {
	recorder, err := calllog.Create("calls.jsonl")
	if err != nil {
		log.Fatal(err)
	}
	defer recorder.Close()

	guard, err := spillway.New(spillway.Config{OnAttempt: recorder.Record, OnRefusal: recorder.RecordRefusal})
	if err != nil {
		log.Print(err)
		return
	}
	defer guard.Close()
}

func ExampleRecorder_Record() {
	recorder := calllog.NewRecorder(os.Stdout)
	defer recorder.Close()

	recorder.Record(spillway.WithKey(context.Background(), "user", "ann"), spillway.Attempt{
		Resource: "reviews",
		Start:    time.Date(2026, 1, 31, 14, 5, 9, 0, time.UTC),
		Duration: 12500 * time.Microsecond,
		Outcome:  spillway.Failure,
	})
	// Output: {"time":"2026-01-31T14:05:09Z","resource":"reviews","duration_ms":12.5,"outcome":"failure","keys":{"user":"ann"}}
}
