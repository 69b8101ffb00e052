package spillhttp

import (
	"cmp"
	"errors"
	"net"
	"net/http"

	"github.com/spillway/spillway"
)

// ListenAndServe runs server under g's protection: its handler behind [Middleware],
// and its connections behind [spillway.Guard.Listener]. It serves HTTPS if
// server.TLSConfig has a certificate, and plain HTTP otherwise. It sets
// server.Handler, so call it once for a server. It returns as
// [http.Server.ListenAndServe] does.
//
// The rules run before the whole handler. If middleware of yours must run first, as
// to set a key or a priority, use Middleware and Guard.Listener yourself.
func ListenAndServe(g *spillway.Guard, server *http.Server, opts ...Option) error {
	address := ":http"
	if hasCertificate(server) {
		address = ":https"
	}
	l, err := net.Listen("tcp", cmp.Or(server.Addr, address))
	if err != nil {
		return err
	}
	return Serve(g, server, l, opts...)
}

// Serve is like [ListenAndServe] on l, which must not do TLS itself. It closes l.
func Serve(g *spillway.Guard, server *http.Server, l net.Listener, opts ...Option) error {
	if _, protected := server.Handler.(*handler); protected {
		l.Close()
		return errors.New("spillhttp: the server's handler is already behind Middleware; serve it on Guard.Listener instead")
	}
	if server.Handler == nil {
		server.Handler = http.DefaultServeMux
	}
	server.Handler = Middleware(g, opts...)(server.Handler)
	l = g.Listener(l)
	defer l.Close()
	if hasCertificate(server) {
		return server.ServeTLS(l, "", "")
	}
	return server.Serve(l)
}

func hasCertificate(server *http.Server) bool {
	c := server.TLSConfig
	return c != nil && (len(c.Certificates) > 0 || c.GetCertificate != nil || c.GetConfigForClient != nil)
}
