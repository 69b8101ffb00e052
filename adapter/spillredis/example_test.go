package spillredis_test

import (
	"log"
	"net/http"
	"os"

	"github.com/redis/go-redis/v9"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/rulefile"
)

func Example() {
	client := redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	fleet, err := spillredis.Join(client, spillredis.Config{App: "shop", Instances: 4},
		spillway.Config{Source: rulefile.NewSource("rules.yaml")})
	if err != nil {
		log.Fatal(err) // the rules are invalid; an absent Redis is no error
	}
	defer fleet.Close()
	guard := fleet.Guard()
	http.Handle("/spillway/", console.New(guard, console.Config{Fleet: fleet, Token: os.Getenv("SPILLWAY_TOKEN")}))
}
