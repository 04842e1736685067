package web

import (
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"gopkg.in/yaml.v3"

	"github.com/reaperd/reaperd/internal/report"
)

// gate decides who may see the names of projects and their paths.
type gate struct {
	loopback   bool // the server is bound to a loopback address
	public     bool
	configFile string
}

// guard refuses the requests that may not even see the counts.
func (g gate) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case g.loopback && !namesLoopback(r.Host):
			// A web site can point its own name at 127.0.0.1, and then read the answers through its visitor's browser.
			http.Error(w, "The Host header must be localhost or a loopback address.", http.StatusForbidden)
		case !g.loopback && !g.public && !g.authenticated(r):
			http.Error(w, "Off loopback, only /metrics and /healthz are served. "+
				"For the status, set up authentication in web.config_file, or set web.public_status.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// identify tells the handler who is asking, for [ViewerOf].
func (g gate) identify(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		viewer := report.Viewer{SeesAll: g.public || g.authenticated(r)}
		if !viewer.SeesAll && g.loopback {
			viewer = loopbackViewer(r)
		}
		next.ServeHTTP(w, r.WithContext(withViewer(r.Context(), viewer)))
	})
}

func namesLoopback(hostHeader string) bool {
	host := (&url.URL{Host: hostHeader}).Hostname()
	address, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || (err == nil && address.IsLoopback())
}

// authenticated reports whether the exporter toolkit checked a password or a certificate before it let the request
// through. The toolkit does not say so, and it reads its file anew for each request. So the file is read here too, to
// make sure that removing its users closes the status and does not open it.
func (g gate) authenticated(r *http.Request) bool {
	if g.configFile == "" {
		return false
	}
	var config struct {
		Users map[string]string `yaml:"basic_auth_users"`
		TLS   struct {
			ClientCA     string `yaml:"client_ca"`
			ClientCAFile string `yaml:"client_ca_file"`
		} `yaml:"tls_server_config"`
	}
	text, err := os.ReadFile(g.configFile)
	if err != nil || yaml.Unmarshal(text, &config) != nil {
		return false
	}
	user, _, sent := r.BasicAuth()
	if sent && config.Users[user] != "" {
		return true
	}
	// Without a CA of its own the server trusts the system's, which certify anyone.
	ownCA := config.TLS.ClientCA != "" || config.TLS.ClientCAFile != ""
	return ownCA && r.TLS != nil && len(r.TLS.VerifiedChains) > 0
}
