//go:build root

package backends

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// The programs sign with the key "tester". The tests themselves go unsigned, so that they share no code with what they check.
const s3Identities = `{"identities": [
	{"name": "tester", "credentials": [{"accessKey": "tester", "secretKey": "` + secret + `"}], "actions": ["Admin", "Read", "List", "Write"]},
	{"name": "anonymous", "actions": ["Admin", "Read", "List", "Write"]}]}`

// s3Address is SeaweedFS's usual one, which is free in the tests' own network.
const s3Address = "127.0.0.1:8333"

// s3Server is SeaweedFS. It takes some seconds to start, so scenarios share one as subtests.
type s3Server struct{ bucketsMade atomic.Int32 }

func startS3Server(t *testing.T) *s3Server {
	w := h.New(t)
	writeFile(t, w.Path("identities.json"), s3Identities)
	startServer(t, w, s3Address, exec.Command("weed", "server", "-dir="+w.Dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
		"-master.peers=none", "-master.telemetry=false", "-master.volumeSizeLimitMB=16", "-volume.max=500",
		"-s3", "-s3.port.iceberg=0", "-s3.config="+w.Path("identities.json")))
	return &s3Server{}
}

// startServer returns once the program listens.
func startServer(t *testing.T, w *h.World, address string, command *exec.Cmd) {
	if !h.Isolated() {
		t.Fatal("the servers have fixed ports, and sockets at fixed paths, so they need private namespaces")
	}
	command.Dir = w.Dir
	server := start(t, w, command)
	w.Eventually(server.String()+" to listen", func() bool {
		if !server.Alive() {
			t.Fatalf("%v has exited", server)
		}
		connection, err := net.Dial("tcp", address)
		return err == nil && connection.Close() == nil
	})
}

// s3Bucket is a new bucket on the real server.
type s3Bucket struct {
	t    *testing.T
	name string
}

func (s *s3Server) newBucket(t *testing.T, w *h.World) s3Bucket {
	b := s3Bucket{t: t, name: fmt.Sprintf("state-%d", s.bucketsMade.Add(1))}
	w.Eventually("the bucket to keep what is written", func() bool {
		b.request(http.MethodPut, "", "")
		b.request(http.MethodPut, "probe", "written")
		return b.get("probe") == "written"
	})
	b.delete("probe")
	return b
}

// url is the bucket as Pulumi's documentation spells it, in the parameters that the CLI has to translate.
func (b s3Bucket) url() string { return strings.Replace(s3URL(s3Address), "state", b.name, 1) }

func (b s3Bucket) request(method, key, content string) (status int, body string) {
	b.t.Helper()
	request, err := http.NewRequest(method, "http://"+s3Address+"/"+b.name+"/"+key, strings.NewReader(content))
	must(b.t, err)
	response, err := http.DefaultClient.Do(request)
	must(b.t, err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	must(b.t, err)
	return response.StatusCode, string(answer)
}

func (b s3Bucket) expect(want int, method, key, content string) string {
	b.t.Helper()
	status, body := b.request(method, key, content)
	if status != want {
		b.t.Fatalf("%s %s: %d %s", method, key, status, body)
	}
	return body
}

func (b s3Bucket) put(key, content string) { b.expect(http.StatusOK, http.MethodPut, key, content) }
func (b s3Bucket) delete(key string)       { b.expect(http.StatusNoContent, http.MethodDelete, key, "") }

// get returns nothing for a key that is missing.
func (b s3Bucket) get(key string) string {
	status, body := b.request(http.MethodGet, key, "")
	if status != http.StatusOK {
		return ""
	}
	return body
}

// keys lists all that begin with the prefix.
func (b s3Bucket) keys(prefix string) []string {
	var listing struct {
		Keys []string `xml:"Contents>Key"`
	}
	must(b.t, xml.Unmarshal([]byte(b.expect(http.StatusOK, http.MethodGet, "?list-type=2&prefix="+prefix, "")), &listing))
	return listing.Keys
}

// homeVariables lead sst and reaperd to the bucket as their aws home, through a stand-in for AWS's parameter store. What else is
// asked of AWS goes to the handler.
func (b s3Bucket) homeVariables(rest http.HandlerFunc) []string {
	address := serve(b.t, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			rest(w, r)
			return
		}
		request, _ := io.ReadAll(r.Body)
		value := base64.StdEncoding.EncodeToString(make([]byte, 32)) // This is the stage's passphrase.
		if strings.Contains(string(request), "/sst/bootstrap") {
			value = fmt.Sprintf(`{"version": 99, "asset": "assets", "state": %q}`, b.name)
		}
		fmt.Fprintf(w, `{"Parameter": {"Value": %q}}`, value)
	})
	return []string{"AWS_ENDPOINT_URL=http://" + address, "AWS_ENDPOINT_URL_S3=http://" + s3Address}
}
