package migrate_test

import (
	"fmt"
	"log"

	"github.com/spillway/spillway/migrate"
)

func Example() {
	result, err := migrate.Import(migrate.Options{}, migrate.File{
		Name: "degrade-rules.json",
		Data: []byte(`[{"resource": "reviews", "grade": 2, "count": 5, "timeWindow": 10}]`),
	})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Rules.Resources["reviews"].Breaker[0])
	for _, note := range result.Notes {
		fmt.Println(note)
	}
	// Output:
	// opens for 10s when it sees 6 failures in 1s (given at least 5 calls); then 1 probe decides
	// degrade-rules.json: resources.reviews.breaker[0]: Sentinel opens at more than 5 errors.
}
