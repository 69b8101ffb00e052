package console

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"strings"
	"time"
)

//go:embed assets
var assets embed.FS

// mediaTypes stands in for package mime, whose answers vary with the host's settings.
var mediaTypes = map[string]string{
	".html": "text/html; charset=utf-8",
	".js":   "text/javascript; charset=utf-8",
	".css":  "text/css; charset=utf-8",
	".svg":  "image/svg+xml",
}

func servePage(w http.ResponseWriter, r *http.Request, dir, name string) {
	// Unlike r.URL, RequestURI still has the prefix that a router took off.
	typed, _, _ := strings.Cut(r.RequestURI, "?")
	lacksSlash := typed != "" && !strings.HasSuffix(typed, "/")
	switch {
	case r.Method != http.MethodGet && r.Method != http.MethodHead:
		w.Header().Set("Allow", "GET, HEAD")
		http.Error(w, "method not allowed", http.StatusMethodNotAllowed)
	case path.Base(dir) == "assets" && name != "" && path.Ext(name) != ".html":
		serveAsset(w, r, name)
	case lacksSlash && (name == "" || strings.Contains(r.Header.Get("Accept"), "text/html")):
		// The page's links are relative, and so is this, for a proxy may add a prefix of its own.
		w.Header().Set("Location", "./"+path.Base(typed)+"/")
		w.WriteHeader(http.StatusFound)
	case name == "":
		serveAsset(w, r, "index.html")
	default:
		http.NotFound(w, r)
	}
}

func serveAsset(w http.ResponseWriter, r *http.Request, name string) {
	content, err := assets.ReadFile("assets/" + name)
	if err != nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Content-Type", mediaTypes[path.Ext(name)])
	w.Header().Set("Cache-Control", "no-cache")
	w.Header().Set("ETag", fmt.Sprintf(`"%.12x"`, sha256.Sum256(content)))
	http.ServeContent(w, r, name, time.Time{}, bytes.NewReader(content))
}
