package spillhttp

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"strings"

	"github.com/spillway/spillway"
)

// AddressKey makes Middleware set the named key to the client's IP address, for
// per-key rules. An IPv6 address is reduced to its /64, since one client usually
// controls that whole network.
//
// The address is the connection's, unless that is in proxies. Then it is the last
// address in header that is not in proxies. Header is usually X-Forwarded-For or
// Forwarded.
func AddressKey(name, header string, proxies ...netip.Prefix) Option {
	header = http.CanonicalHeaderKey(header)
	return func(o *options) {
		o.trusted = append(o.trusted, func(ctx context.Context, r *http.Request) context.Context {
			client := clientAddress(r.RemoteAddr, r.Header[header], proxies)
			switch {
			case client.Is4():
				return spillway.WithKey(ctx, name, client.String())
			case client.Is6():
				return spillway.WithKey(ctx, name, netip.PrefixFrom(client, 64).Masked().String())
			}
			return ctx // as on a Unix socket
		})
	}
}

// clientAddress walks back from peer for as long as a trusted proxy vouches for
// the hop before. What lies beyond is the client's own text.
func clientAddress(peer string, lines []string, proxies []netip.Prefix) netip.Addr {
	client, hops := parseHop(peer), strings.Join(lines, ",")
	for hops != "" && slices.ContainsFunc(proxies, func(p netip.Prefix) bool { return p.Contains(client) }) {
		comma := strings.LastIndexByte(hops, ',')
		hop := parseHop(hops[comma+1:])
		if !hop.IsValid() {
			break
		}
		client, hops = hop, hops[:max(comma, 0)]
	}
	return client
}

// parseHop reads an address, with or without a port, or an element of Forwarded (RFC 7239).
func parseHop(text string) netip.Addr {
	for pair := range strings.SplitSeq(text, ";") {
		if key, value, _ := strings.Cut(pair, "="); strings.EqualFold(strings.TrimSpace(key), "for") {
			text = value
		}
	}
	text = strings.Trim(text, " \t\"")
	withPort, err := netip.ParseAddrPort(text)
	address := withPort.Addr()
	if err != nil {
		address, _ = netip.ParseAddr(strings.Trim(text, "[]")) // else it is not valid
	}
	return address.Unmap().WithZone("")
}
