package rulefile_test

import (
	"fmt"
	"log"
	"time"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/breaker"
	"github.com/spillway/spillway/rulefile"
)

func ExampleParse() {
	_, err := rulefile.Parse([]byte(`resources:
  reviews:
    timeout: 300
    breaker: {failure_ratio: 50%, openFor: 5s}
`))
	fmt.Println(err)
	// Output:
	// line 3: resources.reviews.timeout: 300 has no unit; write 300ms or 300s
	// line 4: resources.reviews.breaker.openFor: unknown key; did you mean open_for?
}

// The Guard follows the file until it is closed.
func ExampleNewSource() {
	guard, err := spillway.New(spillway.Config{Source: rulefile.NewSource("testdata/rules.yaml")})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	fmt.Println(*guard.Rules().Resources["reviews"].Timeout)
	// Output: 300ms
}

func ExampleMarshal() {
	rules := spillway.Rules{Resources: map[string]spillway.ResourceRules{
		"payments.*": {
			Timeout: new(time.Minute),
			Breaker: []breaker.Config{{FailureRatio: 0.25, Probes: 3}},
		},
	}}
	text, err := rulefile.Marshal(rules, rulefile.Comment{
		Path: []string{"resources", "payments.*", "timeout"},
		Text: "The bank can be slow.",
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s", text)
	// Output:
	// version: 1
	// resources:
	//   "payments.*":
	//     # The bank can be slow.
	//     timeout: 1m
	//     breaker: {failure_ratio: 0.25, probes: 3}
}
