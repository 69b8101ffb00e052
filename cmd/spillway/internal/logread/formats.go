package logread

import (
	"regexp"
	"strings"
	"time"
)

// A format is what one program's logs mean by their columns, where the names
// alone would mislead. The zero format is a log of no known program.
type format struct {
	name string
	// mark finds the format in the head of a log of CSV or JSON Lines.
	mark *regexp.Regexp
	// line parses a line of a text log. Its groups are the columns.
	line *regexp.Regexp
	// columns come before those that every log may have.
	columns map[role][]string
	// unit is that of durations whose column's name has none.
	unit time.Duration
	// isCall tells calls from the other lines that the program writes.
	isCall func(*row) bool
	// zeroIsIgnored says that the status 0 is a connection that was taken over or
	// left, and not one that failed.
	zeroIsIgnored bool
	// spans says that a status is OpenTelemetry's, and left out if it is unset.
	spans bool
}

const (
	quoted = `"(?:[^"\\]|\\.)*"`
	// A request that could not be parsed has no method and path.
	request = `"(?:(?P<method>[A-Z]+) (?P<path>\S+) HTTP/[\d.]+|(?:[^"\\]|\\.)*)"`

	commonStart = `^(?P<client>\S+) \S+ (?P<remote_user>.+?) \[(?P<time>\d\d/\w+/[^\]]+)\] `
	combined    = commonStart + request + ` (?P<status>\d+|-|"-") \S+ ` + quoted + ` ` + quoted
	envoyStart  = `^\[(?P<time>\d{4}-[^\]]+)\] `
)

// textStart matches the start of any text log's line.
var textStart = regexp.MustCompile(commonStart + `"|` + envoyStart + `"`)

// hasResource is false for a request that could not be parsed, and for plain TCP.
func hasResource(r *row) bool { return !r.has(roleResource) || r.cells[roleResource].text != "" }

// formats are tried in order.
var formats = []*format{
	{
		name:    "Traefik",
		line:    regexp.MustCompile(combined + ` \d+ (?:"(?P<router>[^"]*)"|-) (?:` + quoted + `|-) (?P<duration>\d+ms)$`),
		columns: map[role][]string{roleHTTPStatus: {"status"}}, zeroIsIgnored: true,
		// Some releases give no status for a request that reached no service.
		isCall: func(r *row) bool {
			return hasResource(r) && (!r.has(roleHTTPStatus) || r.cells[roleHTTPStatus].text != "")
		},
	},
	{
		// $request_time is the first number with three decimals after the combined
		// format, or the one that is named so.
		name:    "nginx",
		line:    regexp.MustCompile(combined + `(?:.* (?:rt|request_time)=|(?: (?:` + quoted + `|\d+|-))*? )"?(?P<request_time>\d+\.\d{3})"?(?: |$)`),
		columns: map[role][]string{roleEnd: {"time"}, roleHTTPStatus: {"status"}}, isCall: hasResource,
	},
	{
		// Istio's default has three more fields after the flags.
		name: "Envoy",
		line: regexp.MustCompile(envoyStart + request + ` (?P<response_code>\d+) (?P<response_flags>\S+) (?:\S+ \S+ ` + quoted + ` )?\d+ \d+ (?P<duration>\d+) \S+ "(?P<x_forwarded_for>[^"]*)" ` +
			quoted + ` ` + quoted + ` "(?P<authority>[^"]*)" "`),
		unit: time.Millisecond, isCall: hasResource,
	},
	{
		name:    "Envoy",
		mark:    regexp.MustCompile(`"(upstream_)?response_flags" ?:|"upstream_cluster" ?:`),
		columns: map[role][]string{roleHTTPStatus: {"status"}}, unit: time.Millisecond,
	},
	{
		name:    "Traefik",
		mark:    regexp.MustCompile(`"DownstreamStatus" ?:`),
		columns: map[role][]string{roleTime: {"StartUTC", "StartLocal"}, roleHTTPStatus: {"DownstreamStatus"}},
		unit:    time.Nanosecond, zeroIsIgnored: true,
		isCall: func(r *row) bool { return r.has(roleDuration) },
	},
	{
		name: "Caddy",
		mark: regexp.MustCompile(`"logger" ?: ?"http\.log\.access`),
		columns: map[role][]string{
			roleEnd: {"ts", "time", "timestamp"}, roleResource: {"request.uri"}, roleMethod: {"request.method"},
			roleHTTPStatus: {"status"}, roleKind: {"logger"},
		},
		unit: time.Second, zeroIsIgnored: true,
		isCall: func(r *row) bool { return strings.HasPrefix(r.cells[roleKind].text, "http.log.access") },
	},
	{
		name: "k6",
		mark: regexp.MustCompile(`(?i)metric.name.*metric.value|metric.value.*metric.name|"metric" ?: ?"(http_req|grpc_req|vus)`),
		columns: map[role][]string{
			roleEnd: {"timestamp", "data.time"}, roleDuration: {"metric_value", "data.value"},
			roleResource: {"name", "data.tags.name", "url", "data.tags.url"}, roleMethod: {"data.tags.method"},
			roleHTTPStatus: {"status", "data.tags.status"}, roleKind: {"metric_name", "metric"},
		},
		unit: time.Millisecond, isCall: isK6Call,
	},
	{
		name: "OpenTelemetry",
		mark: regexp.MustCompile(`"startTimeUnixNano" ?:|"Status" ?: ?\{ ?"Code" ?: ?"(Unset|Ok|Error)"|"status_code" ?: ?"UNSET"`),
		columns: map[role][]string{
			roleTime: {"startTimeUnixNano"}, roleEnd: {"endTimeUnixNano"}, roleStatus: {"status.code", "status.status_code"},
		},
		spans: true,
	},
	{
		name:    "nginx",
		mark:    regexp.MustCompile(`"request_time" ?: ?"?\d+\.\d{3}\b`),
		columns: map[role][]string{roleEnd: {"msec", "time_iso8601", "time_local", "time", "timestamp", "@timestamp"}},
	},
}

// isK6Call picks the one sample of a request's nine that is its duration.
func isK6Call(r *row) bool {
	metric := r.cells[roleKind].text
	if metric == "grpc_req_duration" {
		r.cells[roleGRPCStatus], r.cells[roleHTTPStatus] = r.cells[roleHTTPStatus], cell{}
	}
	return (metric == "http_req_duration" || metric == "grpc_req_duration") && r.has(roleDuration)
}

// formatOf returns the format of the log that starts with head.
func formatOf(head string) *format {
	lines := strings.SplitN(head, "\n", maxPreamble+1)
	lines = lines[:min(len(lines), maxPreamble)]
	if !strings.HasPrefix(head, "{") { // only in JSON can the names of columns come late
		head = strings.Join(lines, "\n")
	}
	for _, f := range formats {
		if f.mark != nil && f.mark.MatchString(head) {
			return f
		}
		for _, line := range lines {
			if f.line != nil && f.line.MatchString(strings.TrimSpace(line)) {
				return f
			}
		}
	}
	return &format{}
}
