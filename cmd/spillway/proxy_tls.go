package main

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/spillway/spillway/cmd/spillway/internal/serve"
)

type tlsFlags struct {
	cert, key                 string
	upstreamCA, upstreamName  string
	upstreamCert, upstreamKey string
}

func (f *tlsFlags) add(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.cert, "tls-cert", "", "serve TLS with the certificate chain in this PEM `file`, read again when renewed")
	flags.StringVar(&f.key, "tls-key", "", "PEM `file` with the key of --tls-cert")
	flags.StringVar(&f.upstreamCA, "upstream-ca", "", "trust the CAs in this PEM `file` for an https upstream, not the system's")
	flags.StringVar(&f.upstreamName, "upstream-server-name", "", "`name` to ask an https upstream for and to verify, if not its URL's host")
	flags.StringVar(&f.upstreamCert, "upstream-cert", "", "show an https upstream the client certificate in this PEM `file`, read again when renewed")
	flags.StringVar(&f.upstreamKey, "upstream-key", "", "PEM `file` with the key of --upstream-cert")
}

// server returns the settings for clients' connections, or nil for no TLS.
func (f *tlsFlags) server(logger *slog.Logger) (*tls.Config, error) {
	if (f.cert == "") != (f.key == "") {
		return nil, errors.New("--tls-cert and --tls-key must be given together")
	}
	if f.cert == "" {
		return nil, nil
	}
	pair, err := serve.LoadKeyPair(f.cert, f.key, logger)
	if err != nil {
		return nil, fmt.Errorf("--tls-cert and --tls-key: %w", err)
	}
	return &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return pair.Current(), nil }}, nil
}

// client returns the settings for connections to upstreams.
func (f *tlsFlags) client(upstreams []*url.URL, logger *slog.Logger) (*tls.Config, error) {
	if (f.upstreamCert == "") != (f.upstreamKey == "") {
		return nil, errors.New("--upstream-cert and --upstream-key must be given together")
	}
	secure := slices.ContainsFunc(upstreams, func(u *url.URL) bool { return u.Scheme == "https" })
	if !secure && f.upstreamCA+f.upstreamName+f.upstreamCert != "" {
		return nil, errors.New("--upstream-ca, --upstream-server-name and --upstream-cert need an https upstream")
	}
	config := &tls.Config{ServerName: f.upstreamName}
	if f.upstreamCA != "" {
		text, err := os.ReadFile(f.upstreamCA)
		if err != nil {
			return nil, fmt.Errorf("--upstream-ca: %w", err)
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("--upstream-ca: %s holds no PEM certificate", f.upstreamCA)
		}
	}
	if f.upstreamCert != "" {
		pair, err := serve.LoadKeyPair(f.upstreamCert, f.upstreamKey, logger)
		if err != nil {
			return nil, fmt.Errorf("--upstream-cert and --upstream-key: %w", err)
		}
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return pair.Current(), nil }
	}
	return config, nil
}
