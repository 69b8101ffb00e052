package degrade_test

import (
	"log"

	trpc "trpc.group/trpc-go/trpc-go"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/degrade"
)

// Importing the package is enough for the plugin to work. A Guard adds statistics
// for each RPC, which a console or an exporter can show.
func ExampleUseGuard() {
	guard, err := spillway.New(spillway.Config{})
	if err != nil {
		log.Fatal(err)
	}
	degrade.UseGuard(guard)
	server := trpc.NewServer()
	// Register the services here.
	log.Print(server.Serve())
}
