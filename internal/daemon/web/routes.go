package web

import (
	"embed"
	"io"
	"net/http"
	"time"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/view"
)

var (
	//go:embed page/index.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/*.js
	pageScripts embed.FS
)

// contentPolicy lets the page load its own files and nothing else. With Trusted Types required and no policy to make
// one, a browser refuses to parse any string as HTML.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// routes returns the handler of the TCP server. A write fails only when the client has gone, so the handlers ignore
// that error.
func routes(options Options, gate gate) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", options.Metrics)
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if !options.Healthy() {
			// The problems can name paths, and this route is open to the network.
			http.Error(w, "unhealthy: `reaperd status` says why", http.StatusServiceUnavailable)
			return
		}
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, "ok\n")
	})
	mux.Handle("GET /status", gate.guard(gate.identify(statusJSON(options))))
	mux.Handle("GET /page.json", gate.guard(gate.identify(pageJSON(options))))
	mux.Handle("GET /{$}", gate.guard(file("text/html", pageHTML)))
	mux.Handle("GET /page.css", gate.guard(file("text/css", pageCSS)))
	scripts, _ := pageScripts.ReadDir("page") // Reading what is embedded cannot fail.
	for _, script := range scripts {
		content, _ := pageScripts.ReadFile("page/" + script.Name())
		mux.Handle("GET /"+script.Name(), gate.guard(file("text/javascript", string(content))))
	}

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		// Added, so that a policy from the web configuration file holds as well.
		header.Add("Content-Security-Policy", contentPolicy)
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}

func statusJSON(options Options) http.Handler {
	asItIs := func(s *report.Status) *report.Status { return s }
	return &sharedJSON[*report.Status]{latest: options.Status, view: asItIs, keep: time.Hour}
}

func pageJSON(options Options) http.Handler {
	page := func(s *report.Status) view.Page { return view.NewPage(s, time.Now()) }
	return &sharedJSON[view.Page]{latest: options.Status, view: page, keep: time.Second}
}

func file(mediaType, content string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", mediaType+"; charset=utf-8")
		_, _ = io.WriteString(w, content)
	})
}
