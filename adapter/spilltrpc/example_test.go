package spilltrpc_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	trpc "trpc.group/trpc-go/trpc-go"
	"trpc.group/trpc-go/trpc-go/client"
	"trpc.group/trpc-go/trpc-go/errs"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spilltrpc"
	"github.com/spillway/spillway/rulefile"
)

func ExampleUseGuard() {
	guard, err := spillway.New(spillway.Config{Source: rulefile.NewSource("spillway.yaml")})
	if err != nil {
		log.Fatal(err)
	}
	spilltrpc.UseGuard(guard, spilltrpc.WithRepeatable(func(resource string) bool {
		return strings.Contains(resource, "/Get")
	}))
	server := trpc.NewServer()
	// Register the services here.
	log.Print(server.Serve())
}

func ExampleClientFilter() {
	rules, err := rulefile.Parse([]byte(`resources: {"trpc.shop.cart.Cart/*": {rate_limit: {limit: 0}}}`))
	if err != nil {
		log.Fatal(err)
	}
	guard, err := spillway.New(spillway.Config{Rules: rules})
	if err != nil {
		log.Fatal(err)
	}
	defer guard.Close()

	// A generated stub takes the same options.
	err = client.DefaultClient.Invoke(context.Background(), nil, nil,
		client.WithServiceName("trpc.shop.cart.Cart"), client.WithCalleeMethod("Add"),
		client.WithFilter(spilltrpc.ClientFilter(guard)))
	fmt.Println(int(errs.Code(err)), errors.Is(err, spillway.ErrRateLimited))
	// Output: 123 true
}
