package wire

import (
	"strings"
	"testing"

	"github.com/spillway/spillway/admit"
)

func TestParsePriority(t *testing.T) {
	for p := admit.Background; p <= admit.Critical; p++ {
		if got, ok := ParsePriority(strings.ToUpper(p.String())); !ok || got != p {
			t.Errorf("%v came back as %v, %v", p, got, ok)
		}
	}
	for _, text := range []string{"", "urgent", "1", "low, critical"} {
		if got, ok := ParsePriority(text); ok || got != admit.Normal {
			t.Errorf("%q gave %v, %v", text, got, ok)
		}
	}
}
