// Package web serves the metrics, the health check, the status and its page over TCP, and answers reaperd's own commands
// on Unix sockets. Each local user is shown their own runs, and counts for the rest.
package web

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"time"

	toolkit "github.com/prometheus/exporter-toolkit/web"

	"github.com/reaperd/reaperd/internal/recovery"
	"github.com/reaperd/reaperd/internal/report"
)

const (
	maxHeaderBytes = 16 << 10
	readTimeout    = 5 * time.Second
	writeTimeout   = 15 * time.Second
)

// Options say where to listen and what to serve.
type Options struct {
	Address string
	// ConfigFile is a web configuration file of Prometheus's exporter-toolkit, or empty for plain HTTP.
	ConfigFile string
	// PublicStatus shows every run to everyone, on loopback or off it.
	PublicStatus bool
	Metrics      http.Handler
	// Status returns the last scan, with Daemon set. It returns the same value until something changes, and never nil.
	Status  func() *report.Status
	Healthy func() bool
	Logger  *slog.Logger
	// Records and Learn are those of the daemon's [recovery.Tracker]. Only a Unix socket serves them.
	Records func(asker uint32) []recovery.Record
	Learn   func(teller uint32, records []recovery.Record)
}

// Server serves HTTP until it is closed.
type Server struct {
	http    *http.Server
	address string
	stopped chan struct{}
}

// Listen checks the web configuration, binds the address, and serves in the background.
func Listen(options Options) (*Server, error) {
	if err := ValidateConfig(options.ConfigFile); err != nil {
		return nil, err
	}
	address, err := net.ResolveTCPAddr("tcp", options.Address)
	if err != nil {
		return nil, err
	}
	listener, err := net.ListenTCP("tcp", address)
	if err != nil {
		return nil, err
	}
	bound, isTCP := listener.Addr().(*net.TCPAddr)
	gate := gate{loopback: isTCP && bound.IP.IsLoopback(), public: options.PublicStatus, configFile: options.ConfigFile}

	s := newServer(routes(options, gate), listener.Addr(), options.Logger)
	go func() {
		defer close(s.stopped)
		// The toolkit leaves the listener open when it fails before serving.
		defer func() { _ = listener.Close() }()
		flags := &toolkit.FlagConfig{WebConfigFile: &options.ConfigFile}
		logger := slog.New(warningsOnly{Handler: options.Logger.Handler()})
		err := toolkit.Serve(&boundedListener{TCPListener: listener}, s.http, flags, logger)
		if !errors.Is(err, http.ErrServerClosed) {
			options.Logger.Error("the HTTP server stopped", "address", s.address, "error", err)
		}
	}()
	return s, nil
}

func newServer(handler http.Handler, address net.Addr, logger *slog.Logger) *Server {
	s := &Server{
		address: address.String(),
		stopped: make(chan struct{}),
		http: &http.Server{
			Handler:           handler,
			MaxHeaderBytes:    maxHeaderBytes,
			ReadHeaderTimeout: readTimeout,
			ReadTimeout:       readTimeout,
			WriteTimeout:      writeTimeout,
			// Any client can cause these lines, so at a higher level any client could flood the log.
			ErrorLog: slog.NewLogLogger(logger.Handler(), slog.LevelDebug),
		},
	}
	// An idle connection would hold one of the few places.
	s.http.SetKeepAlivesEnabled(false)
	return s
}

// Address returns the address that was bound, which tells the port when 0 was asked for.
func (s *Server) Address() string { return s.address }

// Close drops every connection. The address is free when it returns.
func (s *Server) Close() error {
	err := s.http.Close()
	<-s.stopped
	return err
}

// ValidateConfig reads a web configuration file and the certificates that it names. An empty name is valid.
func ValidateConfig(file string) error {
	if err := toolkit.Validate(file); err != nil {
		return fmt.Errorf("web.config_file %s: %w", file, err)
	}
	return nil
}
