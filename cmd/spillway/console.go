package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillredis"
	"github.com/spillway/spillway/cmd/spillway/internal/serve"
	"github.com/spillway/spillway/console"
)

func newConsoleCommand() *cobra.Command {
	var (
		store   = redisFlags{config: spillredis.Config{Observer: true}}
		view    = console.Config{FleetOnly: true}
		address string
	)
	cmd := &cobra.Command{
		Use:   "console --redis URL --app NAME",
		Short: "Serve one console for all the instances of a fleet",
		Long: `Serve one console for all the instances of a fleet.

It talks only to Redis, and is not counted as an instance. It can edit the rules
and force breakers only if SPILLWAY_TOKEN is set.`,
		Example: "  spillway console --redis redis://localhost:6379 --app shop",
		Args:    noArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
			view.Title, view.Token, view.Logger = store.config.App, os.Getenv("SPILLWAY_TOKEN"), logger
			if view.ProtectReads && view.Token == "" {
				return errors.New("--protect-reads needs SPILLWAY_TOKEN to be set")
			}
			g, fleet, closeAll, err := store.newGuard(spillway.Config{Logger: logger})
			if err != nil {
				return err
			}
			defer closeAll()
			l, err := listen("--listen", address)
			if err != nil {
				return err
			}
			view.Fleet = fleet
			page := console.New(g, view)
			defer page.Close()
			context.AfterFunc(cmd.Context(), func() { _ = page.Close() }) // its streams would hold up the stop
			logger.Info("serving the console", "console", "http://"+l.Addr().String()+"/", "writable", view.Token != "")
			return serve.Server{Handler: page, Logger: logger, Grace: time.Second}.Run(cmd.Context(), l)
		},
	}
	store.add(cmd)
	cmd.Flags().StringVar(&address, "listen", "127.0.0.1:9090", "`address` to serve on")
	cmd.Flags().BoolVar(&view.ProtectReads, "protect-reads", false, "ask for SPILLWAY_TOKEN to view the console too")
	return cmd
}
