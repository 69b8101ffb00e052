package spillway

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/spillway/spillway/internal/recordfile"
	"github.com/spillway/spillway/sysload"
)

// incidentVersion is that of the format. Adding a field does not change it.
const incidentVersion = 1

// An Incident is the record of a period of [Trouble], as kept in
// [Config.IncidentDir]. On disk it is this struct in JSON.
type Incident struct {
	Version int             `json:"version"`
	Summary IncidentSummary `json:"summary"`
	// Onset is the state when the record was first written, and Latest the last state
	// saved while the trouble lasted. They hold only the resources in History, and no
	// events.
	Onset  IncidentState `json:"onset"`
	Latest IncidentState `json:"latest"`
	// History begins five minutes before the onset. It has the resources in trouble,
	// and the busiest others. In a long incident the later steps are merged.
	History map[string][]Point `json:"history"`
	Events  []Event            `json:"events"`
	// Readings has one entry for each time the record was written. In a long incident
	// some are dropped.
	Readings []Reading `json:"readings"`
}

// An IncidentSummary is what a list of incidents shows.
type IncidentSummary struct {
	// ID is the name of the file, without ".json".
	ID      string    `json:"id"`
	Host    string    `json:"host"`
	PID     int       `json:"pid"`
	Started time.Time `json:"started"`
	// Written is when the record was last updated.
	Written time.Time `json:"written"`
	// End is empty while the trouble lasts, and stays so if the process is killed.
	End IncidentEnd `json:"end,omitempty"`
	// Troubles lists the first 30, and More counts the others.
	Troubles []Trouble `json:"troubles"`
	More     int       `json:"more,omitempty"`
}

// An IncidentEnd says why a record is no longer updated.
type IncidentEnd string

// The reasons why a record ends.
const (
	IncidentRecovered IncidentEnd = "recovered" // no resource is in trouble any more
	IncidentContinued IncidentEnd = "continued" // new trouble began the next record
	IncidentStopped   IncidentEnd = "stopped"   // the Guard was closed
)

// An IncidentState is a process at one moment of an incident.
type IncidentState struct {
	Snapshot Snapshot `json:"snapshot"`
	// Rules is a rule file of the rules in force.
	Rules string `json:"rules"`
	// Keys has, by resource, the keys and callers with most of its failures and refusals.
	Keys map[string][]KeyShare `json:"keys,omitempty"`
	// Goroutines is a goroutine profile as text, most common stack first, cut at 256 KiB.
	Goroutines string `json:"goroutines,omitempty"`
}

// A KeyShare is one key's share of a resource's failures and refusals, from 0 to 1.
// The true share may be higher.
type KeyShare struct {
	// Key is like "tenant=acme", or "caller=checkout".
	Key   string  `json:"key"`
	Share float64 `json:"share"`
}

// A Reading is the state of the process and its container.
type Reading struct {
	Time       time.Time     `json:"time"`
	Goroutines int           `json:"goroutines"`
	System     sysload.Stats `json:"system"`
}

// IncidentStatus says whether incident records are being written.
type IncidentStatus struct {
	// Current is the ID of the record that is being updated, if any.
	Current string `json:"current,omitempty"`
	// Begun counts the incidents, and FailedWrites the writes that failed.
	Begun        uint64 `json:"begun"`
	FailedWrites uint64 `json:"failed_writes,omitempty"`
	// Error says why the last write failed, if it did.
	Error string `json:"error,omitempty"`
}

// IncidentDir returns [Config.IncidentDir], as an absolute path.
func (g *Guard) IncidentDir() string { return g.config.IncidentDir }

// ListIncidents returns the summaries of the records in dir, newest first. If some
// cannot be read, it returns the others too, and the error names each.
func ListIncidents(dir string) ([]IncidentSummary, error) {
	ids, err := recordfile.Dir(dir).IDs()
	var list []IncidentSummary
	for _, id := range ids {
		var summary IncidentSummary
		switch fault := readRecord(dir, id, &summary, nil); {
		case fault == nil:
			list = append(list, summary)
		case !errors.Is(fault, fs.ErrNotExist): // or it has just made way for another
			err = errors.Join(err, fault)
		}
	}
	return list, err
}

// ReadIncident returns the record in dir that has this ID. If there is none, the
// error matches [fs.ErrNotExist].
func ReadIncident(dir, id string) (*Incident, error) {
	var incident Incident
	if err := readRecord(dir, id, &incident.Summary, &incident); err != nil {
		return nil, err
	}
	return &incident, nil
}

// readRecord reads a record's summary, and then all of it unless whole is nil.
func readRecord(dir, id string, summary *IncidentSummary, whole *Incident) error {
	f, err := recordfile.Dir(dir).Open(id)
	if err != nil {
		return err
	}
	defer f.Close()
	decoder := func() *json.Decoder { return json.NewDecoder(io.NewSectionReader(f, 0, recordfile.MaxBytes)) }
	if err = readSummary(decoder(), summary); err == nil && whole != nil {
		err = decoder().Decode(whole)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = errors.New("it is empty or cut short")
	}
	if err != nil {
		return fmt.Errorf("%s cannot be read as an incident record: %w", f.Name(), err)
	}
	summary.ID = id
	return nil
}

// readSummary stops once it has the version and the summary, which are written first.
func readSummary(d *json.Decoder, summary *IncidentSummary) error {
	var version int
	var text json.RawMessage
	_, err := d.Token()
	for err == nil && (version == 0 || text == nil) && d.More() {
		var key json.Token
		switch key, err = d.Token(); {
		case err != nil:
		case key == "version":
			err = d.Decode(&version)
		case key == "summary":
			err = d.Decode(&text)
		default:
			err = d.Decode(new(json.RawMessage))
		}
	}
	switch {
	case err != nil:
		return err
	case version > incidentVersion:
		return fmt.Errorf("it has version %d, and this release reads only version %d; use a newer release", version, incidentVersion)
	case version < 1 || text == nil:
		return errors.New("it lacks a version or a summary")
	}
	return json.Unmarshal(text, summary)
}
