package spillredis_test

import (
	"context"
	"fmt"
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
	admin := http.NewServeMux() // serve this on a private port
	admin.Handle("/spillway/", console.New(guard, console.Config{Fleet: fleet, Token: os.Getenv("SPILLWAY_TOKEN")}))
}

// Push can take every instance back to earlier rules, with no deploy.
func ExamplePush() {
	ctx, client := context.Background(), redis.NewClient(&redis.Options{Addr: "localhost:6379"})
	history, err := spillredis.History(ctx, client, "shop")
	if err != nil || len(history) < 2 {
		log.Fatal("no earlier rules: ", err)
	}
	revision, err := spillredis.Push(ctx, client, "shop", history[1].Text, "rollback job")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("now at version", revision.Version)
}
