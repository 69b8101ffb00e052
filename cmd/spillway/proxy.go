package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/spillway/spillway"
	"github.com/spillway/spillway/adapter/spillhttp"
	"github.com/spillway/spillway/calllog"
	"github.com/spillway/spillway/cmd/spillway/internal/proxy"
	"github.com/spillway/spillway/cmd/spillway/internal/serve"
	"github.com/spillway/spillway/console"
	"github.com/spillway/spillway/rulefile"
)

type proxyFlags struct {
	listen, rules, console, record              string
	incidents                                   string
	priorityHeader, callerHeader                string
	upstreams, trustedProxies                   []string
	keyHeaders, keyQueries, keyCookies          []string
	rewriteHost, protectReads, rateLimitHeaders bool
	grace                                       time.Duration
	tls                                         tlsFlags
	redis                                       redisFlags
}

func newProxyCommand() *cobra.Command {
	var f proxyFlags
	cmd := &cobra.Command{
		Use:   "proxy --listen ADDR --upstream URL...",
		Short: "Protect any HTTP service, as a reverse proxy in front of it",
		Long: `Protect any HTTP service, as a reverse proxy in front of it.

Calls to the service go through the resource "upstream". Before that, a request
passes the rules of its route, such as "GET /search", or of "inbound" if no route
matches. By default the proxy sheds overload, and "upstream" has a timeout and a
breaker that opens if the whole service is down.

Give --upstream once for each replica. A request goes to the one with the fewest
in flight, and one that fails or hangs is left out until it works again.

The console can make changes only if SPILLWAY_TOKEN is set.`,
		Example: "  spillway proxy --listen :8080 --upstream http://localhost:8000 --console localhost:9090",
		Args:    noArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	flags := cmd.Flags()
	flags.StringVar(&f.listen, "listen", "", "`address` to take requests on, such as :8080")
	flags.StringArrayVar(&f.upstreams, "upstream", nil, "`URL` of the service: http, https, or h2c for HTTP/2 without TLS; repeat it for each replica")
	flags.StringVar(&f.rules, "rules", "", "rule `file`, watched for changes")
	flags.StringVar(&f.console, "console", "", "`address` for the console and /metrics")
	flags.BoolVar(&f.protectReads, "protect-reads", false, "ask for SPILLWAY_TOKEN to view the console and /metrics too")
	flags.StringVar(&f.record, "record", "", "append each call to this `file`, for spillway replay")
	flags.StringVar(&f.incidents, "incidents", "", "keep a record of each incident in this `directory`")
	flags.StringVar(&f.priorityHeader, "priority-header", "", "take each request's priority from this `header`")
	flags.StringVar(&f.callerHeader, "caller-header", "", "take each request's caller from this `header`")
	flags.StringArrayVar(&f.keyHeaders, "key-header", nil, "take a key from a header, as `key=header`; may be repeated")
	flags.StringArrayVar(&f.keyQueries, "key-query", nil, "take a key from a query parameter, as `key=parameter`; may be repeated")
	flags.StringArrayVar(&f.keyCookies, "key-cookie", nil, "take a key from a cookie, as `key=cookie`; may be repeated")
	flags.StringSliceVar(&f.trustedProxies, "trusted-proxies", nil, "trust X-Forwarded-* and Forwarded from these `addresses`, such as 10.0.0.0/8,::1")
	flags.BoolVar(&f.rewriteHost, "rewrite-host", false, "send the upstream's host in the Host header, not the client's")
	flags.BoolVar(&f.rateLimitHeaders, "ratelimit-headers", false, "tell clients their rate limits, in the RateLimit-Policy and RateLimit headers")
	flags.DurationVar(&f.grace, "grace", 25*time.Second, "how long requests may keep running after SIGTERM")
	f.tls.add(cmd)
	f.redis.add(cmd)
	flags.IntVar(&f.redis.config.Instances, "instances", 0, "the expected number of instances, used until Redis has counted them (default 10)")
	cobra.CheckErr(errors.Join(cmd.MarkFlagRequired("listen"), cmd.MarkFlagRequired("upstream")))
	return cmd
}

func (f *proxyFlags) run(cmd *cobra.Command) (err error) {
	logger := slog.New(slog.NewTextHandler(cmd.ErrOrStderr(), nil))
	forward, err := f.proxyConfig(logger)
	if err != nil {
		return err
	}
	secure, err := f.tls.server(logger)
	if err != nil {
		return err
	}
	view := console.Config{Title: title(forward.Upstreams), Token: os.Getenv("SPILLWAY_TOKEN"), ProtectReads: f.protectReads, Logger: logger}
	if f.protectReads && view.Token == "" {
		return errors.New("--protect-reads needs SPILLWAY_TOKEN to be set")
	}
	// A proxy that cannot serve must not have given its rules to a fleet.
	front, err := listen("--listen", f.listen)
	if err != nil {
		return err
	}
	defer front.Close()
	var back net.Listener
	if f.console != "" {
		if back, err = listen("--console", f.console); err != nil {
			return err
		}
		defer back.Close()
	}
	config := spillway.Config{Logger: logger, IncidentDir: f.incidents}
	if f.rules != "" {
		config.Source = rulefile.NewSource(f.rules)
	}
	if f.record != "" {
		recorder, createErr := calllog.Create(f.record)
		if createErr != nil {
			return fmt.Errorf("--record: %w", createErr)
		}
		recorder.SetLogger(logger)
		defer func() {
			err = errors.Join(err, recorder.Close())
			if n := recorder.Dropped(); n > 0 {
				logger.Warn("some calls are missing from the --record file, because the disk was slow or full", "calls", n)
			}
		}()
		config.OnAttempt, config.OnRefusal = recorder.Record, recorder.RecordRefusal
	}
	g, fleet, closeGuard, err := f.redis.newGuard(config)
	if err != nil {
		return err
	}
	defer closeGuard()
	view.Fleet = fleet
	p := proxy.New(g, forward)
	defer p.Close()
	return f.serve(cmd.Context(), g, serve.Server{Handler: p, TLS: secure, Logger: logger, Grace: f.grace}, view, front, back)
}

func (f *proxyFlags) proxyConfig(logger *slog.Logger) (proxy.Config, error) {
	upstreams, err := proxy.ParseUpstreams(f.upstreams...)
	if err != nil {
		return proxy.Config{}, fmt.Errorf("--upstream: %w", err)
	}
	config := proxy.Config{Upstreams: upstreams, RewriteHost: f.rewriteHost, RateLimitHeaders: f.rateLimitHeaders, Logger: logger}
	if config.TLS, err = f.tls.client(upstreams, logger); err != nil {
		return proxy.Config{}, err
	}
	for _, text := range f.trustedProxies {
		prefix, err := parsePrefix(strings.TrimSpace(text))
		if err != nil {
			return proxy.Config{}, fmt.Errorf("--trusted-proxies %q: write an IP address, or a range like 10.0.0.0/8", text)
		}
		config.TrustedProxies = append(config.TrustedProxies, prefix)
	}
	if f.priorityHeader != "" {
		config.Trust = append(config.Trust, spillhttp.TrustPriority(f.priorityHeader))
	}
	if f.callerHeader != "" {
		config.Trust = append(config.Trust, spillhttp.TrustCaller(f.callerHeader))
	}
	headerKey := func(key, header string) spillhttp.Option {
		switch strings.ToLower(header) {
		case "host":
			return spillhttp.HostKey(key)
		case "x-forwarded-for", "forwarded":
			if config.TrustedProxies == nil {
				logger.Warn("the header is ignored without --trusted-proxies, so the key is the connection's address", "key", key, "header", header)
			}
			return spillhttp.AddressKey(key, header, config.TrustedProxies...)
		}
		return spillhttp.TrustKey(key, header)
	}
	for _, source := range []struct {
		flag, example string
		pairs         []string
		option        func(key, name string) spillhttp.Option
	}{
		{"--key-header", "X-User-Id", f.keyHeaders, headerKey},
		{"--key-query", "user_id", f.keyQueries, spillhttp.QueryKey},
		{"--key-cookie", "session", f.keyCookies, spillhttp.CookieKey},
	} {
		for _, pair := range source.pairs {
			key, name, _ := strings.Cut(pair, "=")
			if key == "" || name == "" {
				return proxy.Config{}, fmt.Errorf("%s %q: write it like user=%s", source.flag, pair, source.example)
			}
			config.Trust = append(config.Trust, source.option(key, name))
		}
	}
	return config, nil
}

func title(upstreams []*url.URL) string {
	if others := len(upstreams) - 1; others > 0 {
		return fmt.Sprintf("%s +%d", upstreams[0].Host, others)
	}
	return upstreams[0].Host
}

// parsePrefix reads a range of addresses, or a single one.
func parsePrefix(text string) (netip.Prefix, error) {
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Unmap().Prefix(address.Unmap().BitLen())
	}
	return netip.ParsePrefix(text)
}

// serve runs the proxy on front, and the console on back unless that is nil.
func (f *proxyFlags) serve(ctx context.Context, g *spillway.Guard, p serve.Server, view console.Config, front, back net.Listener) error {
	servers, ctx := errgroup.WithContext(ctx)
	if back != nil {
		server := serve.Server{Handler: serve.Console(ctx, g, view), Logger: view.Logger, Grace: time.Second}
		servers.Go(func() error { return server.Run(ctx, back) })
		view.Logger.Info("serving the console and /metrics", "console", "http://"+back.Addr().String()+"/", "writable", view.Token != "")
	}
	servers.Go(func() error { return p.Run(ctx, g.Listener(front)) })
	view.Logger.Info("proxying", "listen", front.Addr().String(), "tls", p.TLS != nil, "upstream", strings.Join(f.upstreams, ","))
	return servers.Wait()
}

func listen(flag, address string) (net.Listener, error) {
	if _, _, err := net.SplitHostPort(address); err != nil {
		return nil, fmt.Errorf("%s %q: write it like :8080 or localhost:8080", flag, address)
	}
	l, err := net.Listen("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", flag, err)
	}
	return l, nil
}
