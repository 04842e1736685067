package web

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/crypto/bcrypt"

	"github.com/reaperd/reaperd/internal/report"
)

const (
	secret     = "secret-project"
	onLoopback = "127.0.0.1:0"
	everywhere = "0.0.0.0:0"
)

var (
	openRoutes    = []string{"/metrics", "/healthz"}
	guardedRoutes = []string{"/", "/status", "/page.js", "/dom.js", "/page.css"}
)

func must[V any](value V, err error) V {
	if err != nil {
		panic(err)
	}
	return value
}

func options(address string, healthy bool) Options {
	return Options{
		Address: address,
		Healthy: func() bool { return healthy },
		Logger:  slog.New(slog.DiscardHandler),
		Metrics: http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "up 1\n") }),
		Status: func() *report.Status {
			return &report.Status{
				Processes: []report.Process{{Subject: report.Subject{Project: secret}}},
				Daemon:    &report.Daemon{Healthy: healthy, Problems: []string{"cannot write to /srv/" + secret}},
			}
		},
	}
}

// client reaches a server through loopback, wherever it is bound.
type client struct {
	address, host, user, password string
	header                        string // the name of one more to send
	tls                           *tls.Config
}

func serve(t *testing.T, o Options) client {
	t.Helper()
	server := must(Listen(o))
	t.Cleanup(func() {
		if err := server.Close(); err != nil {
			t.Error(err)
		}
	})
	_, port, _ := net.SplitHostPort(server.Address())
	return client{address: "127.0.0.1:" + port}
}

func (c client) send(t *testing.T, method, route string) (code int, body string) {
	t.Helper()
	scheme := "http://"
	if c.tls != nil {
		scheme = "https://"
	}
	request := must(http.NewRequestWithContext(t.Context(), method, scheme+c.address+route, nil))
	request.Host = c.host
	if c.header != "" {
		request.Header.Set(c.header, "192.0.2.1")
	}
	if c.user != "" {
		request.SetBasicAuth(c.user, c.password)
	}
	response, err := (&http.Client{Timeout: time.Minute, Transport: &http.Transport{TLSClientConfig: c.tls}}).Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// expect checks the code of each route, and that the project's name shows only in a status that is served.
func (c client) expect(t *testing.T, want int, routes ...string) {
	t.Helper()
	for _, route := range routes {
		code, body := c.send(t, http.MethodGet, route)
		if code != want || strings.Contains(body, secret) != (route == "/status" && want == http.StatusOK) {
			t.Errorf("%s (Host %q, user %q): got %d, want %d: %.200s", route, c.host, c.user, code, want, body)
		}
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestOnlyKnownRoutesAreServedAndOnlyForReading(t *testing.T) {
	c := serve(t, options(onLoopback, true))
	c.expect(t, http.StatusNotFound, "/debug/pprof/", "/status/1", "/page/page.js")
	for _, route := range append(openRoutes, guardedRoutes...) {
		c.expect(t, http.StatusOK, route)
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodDelete, http.MethodOptions} {
			if code, _ := c.send(t, method, route); code != http.StatusMethodNotAllowed {
				t.Errorf("%s %s gave %d", method, route, code)
			}
		}
	}
}

func TestAnUnhealthyDaemonDoesNotTellTheNetworkWhy(t *testing.T) {
	serve(t, options(everywhere, false)).expect(t, http.StatusServiceUnavailable, "/healthz")
}

func TestLoopbackRefusesAForeignHost(t *testing.T) {
	o := options(onLoopback, true)
	o.PublicStatus = true
	c := serve(t, o)
	for _, c.host = range []string{"localhost", "LocalHost:8000", "127.0.0.1", "127.0.0.2:7327", "[::1]:7327", "[::1]"} {
		c.expect(t, http.StatusOK, guardedRoutes...)
	}
	for _, c.host = range []string{"example.com", "localhost.example.com:7327", "127.0.0.1.example.com", "192.0.2.1:7327", "0.0.0.0:7327"} {
		c.expect(t, http.StatusForbidden, guardedRoutes...)
		c.expect(t, http.StatusOK, openRoutes...)
	}
}

func TestOffLoopbackTheStatusIsClosedUnlessPublic(t *testing.T) {
	o := options(everywhere, true)
	for _, o.ConfigFile = range []string{"", write(t, filepath.Join(t.TempDir(), "web.yaml"), "basic_auth_users: {}")} {
		c := serve(t, o)
		c.host, c.user, c.password = "localhost", "nobody", "unchecked"
		c.expect(t, http.StatusOK, openRoutes...)
		c.expect(t, http.StatusForbidden, guardedRoutes...)
	}
	o.PublicStatus = true
	c := serve(t, o)
	c.host = "runner.example.com"
	c.expect(t, http.StatusOK, guardedRoutes...)
}

func TestAPasswordOpensTheStatusWhileItIsChecked(t *testing.T) {
	o := options(everywhere, true)
	hash := must(bcrypt.GenerateFromPassword([]byte("right"), bcrypt.MinCost))
	o.ConfigFile = write(t, filepath.Join(t.TempDir(), "web.yaml"), fmt.Sprintf("basic_auth_users: {ops: %q}", hash))
	c := serve(t, o)
	c.expect(t, http.StatusUnauthorized, "/status", "/metrics", "/healthz")
	c.user, c.password = "ops", "wrong"
	c.expect(t, http.StatusUnauthorized, "/status")
	c.password = "right"
	c.expect(t, http.StatusOK, guardedRoutes...)

	write(t, o.ConfigFile, "")
	c.expect(t, http.StatusForbidden, guardedRoutes...)
	write(t, o.ConfigFile, "basic_auth_users: [")
	c.expect(t, http.StatusInternalServerError, "/status")
}

// selfSigned writes cert.pem and key.pem, which serve as the server's, the client's and their CA's.
func selfSigned(t *testing.T, dir string) tls.Certificate {
	t.Helper()
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	save := func(name, kind string, der []byte) string {
		return write(t, filepath.Join(dir, name), string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	return must(tls.LoadX509KeyPair(
		save("cert.pem", "CERTIFICATE", must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))),
		save("key.pem", "PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(key)))))
}

func TestOnlyAVerifiedClientCertificateOpensTheStatus(t *testing.T) {
	dir := t.TempDir()
	certificate := selfSigned(t, dir)
	roots := x509.NewCertPool()
	roots.AddCert(certificate.Leaf)
	for _, test := range []struct {
		clientAuth string
		presented  []tls.Certificate
		want       int
	}{
		{"NoClientCert", nil, http.StatusForbidden},
		{"RequireAnyClientCert, client_ca_file: cert.pem", []tls.Certificate{certificate}, http.StatusForbidden},
		{"VerifyClientCertIfGiven, client_ca_file: cert.pem", nil, http.StatusForbidden},
		{"VerifyClientCertIfGiven, client_ca_file: cert.pem", []tls.Certificate{certificate}, http.StatusOK},
		{"RequireAndVerifyClientCert, client_ca_file: cert.pem", []tls.Certificate{certificate}, http.StatusOK},
	} {
		t.Run(test.clientAuth, func(t *testing.T) {
			o := options(everywhere, true)
			o.ConfigFile = write(t, filepath.Join(dir, "web.yaml"),
				"tls_server_config: {cert_file: cert.pem, key_file: key.pem, client_auth_type: "+test.clientAuth+"}")
			c := serve(t, o)
			c.tls = &tls.Config{RootCAs: roots, Certificates: test.presented, MinVersion: tls.VersionTLS12}
			c.expect(t, http.StatusOK, openRoutes...)
			c.expect(t, test.want, guardedRoutes...)
		})
	}
}

func TestABadWebConfigIsRefusedWithItsCause(t *testing.T) {
	dir := t.TempDir()
	for file, cause := range map[string]string{
		filepath.Join(dir, "missing"):                                                                     "no such file",
		write(t, filepath.Join(dir, "a"), "basic_auth_user: {}"):                                          "basic_auth_user",
		write(t, filepath.Join(dir, "b"), "basic_auth_users: {ops: text}"):                                "bcrypt",
		write(t, filepath.Join(dir, "c"), "tls_server_config: {cert_file: gone.pem, key_file: gone.pem}"): "gone.pem",
	} {
		o := options(onLoopback, true)
		o.ConfigFile = file
		if _, err := Listen(o); err == nil || !strings.Contains(err.Error(), file) || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v, want the file and %q", file, err, cause)
		}
	}
}

func TestAProxyIsNotTakenForThePersonBehindIt(t *testing.T) {
	for _, header := range []string{"X-Forwarded-For", "x-forwarded-proto", "X-Real-IP", "Forwarded", "Via"} {
		for _, public := range []bool{false, true} {
			o := options(onLoopback, true)
			o.PublicStatus = public
			c := serve(t, o)
			c.header = header
			if code, body := c.send(t, http.MethodGet, "/status"); code != http.StatusOK || strings.Contains(body, secret) != public {
				t.Errorf("with %s, and public_status %t: %d %s", header, public, code, body)
			}
		}
	}
}

func TestTheUserWithTheMostConnectionsGivesWay(t *testing.T) {
	const quiet, flooding, newcomer = 1, 2, 3
	var p places
	p.take(nil, quiet)
	oldestOfFlood := p.take(nil, flooding)
	for len(p.open) < maxConnections {
		if p.loser(flooding) != nil {
			t.Fatal("a connection gives way while there is room")
		}
		p.take(nil, flooding)
	}
	for _, uid := range []uint32{quiet, flooding, newcomer} {
		if loser := p.loser(uid); loser != oldestOfFlood {
			t.Errorf("for uid %d, the wrong connection gives way: %+v", uid, loser)
		}
	}
}

func TestTheAddressIsTakenUntilClose(t *testing.T) {
	address := onLoopback
	// Many rounds, since Close may come before the server has begun to accept.
	for range 20 {
		server := must(Listen(options(address, true)))
		address = server.Address()
		if _, err := Listen(options(address, true)); !errors.Is(err, syscall.EADDRINUSE) {
			t.Errorf("a second server got %v", err)
		}
		if err := server.Close(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheOldestConnectionGivesWay(t *testing.T) {
	c := serve(t, options(onLoopback, true))
	var silent []net.Conn
	for range maxConnections {
		conn := must((&net.Dialer{}).DialContext(t.Context(), "tcp", c.address))
		t.Cleanup(func() { _ = conn.Close() })
		silent = append(silent, conn)
	}
	c.expect(t, http.StatusOK, "/healthz")
	for i, served := range []bool{false, true} {
		_, _ = io.WriteString(silent[i], "GET /healthz HTTP/1.0\r\n\r\n")
		if answer, _ := io.ReadAll(silent[i]); strings.HasSuffix(string(answer), "ok\n") != served {
			t.Errorf("connection %d got %q", i, answer)
		}
	}
}

func TestReadersShareOneEncodingOfAStatus(t *testing.T) {
	o := options(onLoopback, true)
	status := o.Status()
	o.Status = func() *report.Status { return status }
	handler := routes(o, gate{public: true})
	showsSecret := func() bool {
		response := httptest.NewRecorder()
		handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/status", nil))
		return strings.Contains(response.Body.String(), secret)
	}
	first := showsSecret()
	*status = report.Status{} // only a second encoding could see this
	if !first || !showsSecret() {
		t.Error("the same status was encoded twice")
	}
	if status = new(report.Status); showsSecret() {
		t.Error("a new status was not encoded")
	}
}
