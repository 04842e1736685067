package backends

import (
	"crypto/rand"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// backend keeps the stack shop/dev. The tests look into it, and act there for stand-ins and teammates, without reaperd's code.
type backend interface {
	// variables lead the CLI and reaperd to it.
	variables() []string
	organization() string
	// locks returns the IDs of what holds the stack.
	locks() []string
	// lock takes the stack as a CLI with that pid would, and returns the lock's ID.
	lock(by holder) string
	release(id string)
	// setPending writes a state in which the resource "slow" is being created, or nothing is.
	setPending(pending bool)
}

// A newBackend makes an empty backend.
type newBackend func(*testing.T, *h.World) backend

// holder is who takes a lock.
type holder struct {
	user, host string
	pid        int
	at         time.Time
}

func teammate() holder { return holder{user: "bob", host: "bobs-laptop", pid: 4242, at: time.Now()} }

// deployment is the part of a state that a bucket and Pulumi Cloud have in common.
func deployment(pending bool) string {
	const resourceType = "pulumi-nodejs:dynamic:Resource"
	operations := ""
	if pending {
		operations = fmt.Sprintf(`{"type": "creating", "resource": {"urn": "urn:pulumi:dev::shop::%s::slow", "type": %[1]q, "inputs": {"password": %q}}}`,
			resourceType, secret)
	}
	return `{"resources": [], "pending_operations": [` + operations + `]}`
}

func checkpoint(pending bool) string {
	return `{"version": 3, "checkpoint": {"stack": "organization/shop/dev", "latest": ` + deployment(pending) + `}}`
}

// keyStore is a folder or a bucket.
type keyStore interface {
	put(key, content string)
	delete(key string)
	keys(prefix string) []string
}

// selfManaged is a backend in a folder or a bucket.
type selfManaged struct {
	store keyStore
	url   string
	// prefix is what the URL puts before every key.
	prefix string
}

func (b selfManaged) locksFolder() string { return b.prefix + ".pulumi/locks/organization/shop/dev/" }

func (b selfManaged) variables() []string { return []string{"PULUMI_BACKEND_URL=" + b.url} }

func (b selfManaged) organization() string { return "organization" }

func (b selfManaged) locks() []string {
	var ids []string
	for _, key := range b.store.keys(b.locksFolder()) {
		if id, isLock := strings.CutSuffix(path.Base(key), ".json"); isLock {
			ids = append(ids, id)
		}
	}
	return ids
}

func (b selfManaged) lock(by holder) string {
	id := strings.ToLower(rand.Text())
	b.store.put(b.locksFolder()+id+".json", fmt.Sprintf(`{"pid": %d, "username": %q, "hostname": %q, "timestamp": %q}`,
		by.pid, by.user, by.host, by.at.Format(time.RFC3339Nano)))
	return id
}

func (b selfManaged) release(id string) { b.store.delete(b.locksFolder() + id + ".json") }

func (b selfManaged) setPending(pending bool) {
	b.store.put(b.prefix+".pulumi/meta.yaml", "version: 1\n")
	b.store.put(b.prefix+".pulumi/stacks/shop/dev.json", checkpoint(pending))
}

type folder struct {
	t    *testing.T
	path string
}

func newFolderBackend(t *testing.T, w *h.World) backend {
	store := folder{t: t, path: w.Path("backend")}
	must(t, os.Mkdir(store.path, 0o755))
	return selfManaged{store: store, url: "file://" + store.path}
}

func (f folder) put(key, content string) { writeFile(f.t, filepath.Join(f.path, key), content) }

func (f folder) delete(key string) { must(f.t, os.Remove(filepath.Join(f.path, key))) }

func (f folder) keys(prefix string) []string {
	files, err := filepath.Glob(f.path + "/" + prefix + "*")
	must(f.t, err)
	return files
}

// cloudBackend is Alice's view of acme/shop/dev in the mock of Pulumi Cloud.
type cloudBackend struct {
	*cloudMock
	t *testing.T
	// logs is the folder in which Alice's CLI names the updates that it has run.
	logs string
}

const cloudStackName = "acme/shop/dev"

func newCloudBackend(t *testing.T, w *h.World) backend {
	return cloudBackend{cloudMock: startCloudMock(t), t: t, logs: filepath.Join(w.Home, ".pulumi/logs")}
}

func (b cloudBackend) variables() []string {
	return []string{"PULUMI_BACKEND_URL=" + b.URL, "PULUMI_ACCESS_TOKEN=" + aliceToken}
}

func (b cloudBackend) organization() string { return "acme" }

func (b cloudBackend) locks() []string { return strings.Fields(b.holder(cloudStackName)) }

func (b cloudBackend) lock(by holder) string {
	id := b.hold(cloudStackName, by.user)
	if thisHost, _ := os.Hostname(); by.host == thisHost {
		writeFile(b.t, filepath.Join(b.logs, "acme+shop+dev-"+by.at.Format("20060102T150405")+"-"+id+".log"), "")
	}
	return id
}

func (b cloudBackend) release(id string) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	b.updates[id].end("succeeded")
}

func (b cloudBackend) setPending(pending bool) { b.setState(cloudStackName, deployment(pending)) }
