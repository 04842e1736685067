package pulumi

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha1"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/reaperd/reaperd/internal/report"
	"github.com/reaperd/reaperd/internal/tool"
	"github.com/reaperd/reaperd/internal/tool/storage"
)

const (
	twoPending = `{"version":3,"checkpoint":{"stack":"organization/shop/dev","latest":{"manifest":{},
		"resources":[{"urn":"a","outputs":{"pending_operations":[1],"password":"secret"}}],
		"pending_operations":[{"resource":{"urn":"urn:pulumi:dev::shop::my:Site$aws:s3/bucket:Bucket::logs::eu","inputs":{"key":"secret"}},"type":"creating"},
		{"resource":{},"type":"updating"}]}}}`
	newStack = `{"version":3,"checkpoint":{"stack":"organization/shop/dev"}}`
	aLock    = `{"pid":81220,"username":"me","hostname":"laptop","timestamp":"2026-01-02T03:04:05Z"}`
	devState = "state/.pulumi/stacks/shop/dev.json"
)

var me = uint32(os.Geteuid())

// layOut writes the files, with ROOT in them replaced, and returns a run of shop/dev whose environment names the backend.
func layOut(t testing.TB, files map[string]string) (root string, run report.Run) {
	root = t.TempDir()
	for name, content := range files {
		write(t, filepath.Join(root, name), strings.ReplaceAll(content, "ROOT", root))
	}
	return root, report.Run{
		ID: "a", Tool: name, State: report.RunEnded, UID: me, EnginePID: 81220, Started: time.Now(),
		Project: "shop", Stack: "dev", Directory: root + "/shop/src",
		Backend: report.Backend{Kind: report.BackendFile, Path: root + "/state", Home: root + "/home"},
	}
}

func write(t testing.TB, path, content string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)); err != nil {
		t.Fatal(err)
	}
}

func gzipped(content string) string {
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write([]byte(content))
	w.Close()
	return packed.String()
}

func TestEveryFormOfCheckpointIsCounted(t *testing.T) {
	packer, _ := zstd.NewWriter(nil)
	for name, c := range map[string]struct {
		files map[string]string
		want  int
	}{
		"plain":     {map[string]string{devState: twoPending, "state/.pulumi/meta.yaml": "version: 1"}, 2},
		"new":       {map[string]string{devState: newStack}, 0},
		"gzip":      {map[string]string{devState + ".gz": gzipped(twoPending)}, 2},
		"zstd":      {map[string]string{devState + ".zst": string(packer.EncodeAll([]byte(twoPending), nil))}, 2},
		"legacy":    {map[string]string{"state/.pulumi/stacks/dev.json": twoPending}, 2},
		"version 0": {map[string]string{"state/.pulumi/stacks/dev.json": twoPending, devState: newStack, "state/.pulumi/meta.yaml": "version: 0"}, 2},
	} {
		_, run := layOut(t, c.files)
		if got, err := (Tool{}).InFlight(run); got.Pending != c.want || err != nil {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
}

func TestTheNewestCheckpointCountsAndNamesItsOperations(t *testing.T) {
	root, run := layOut(t, map[string]string{devState: twoPending, devState + ".gz": gzipped(newStack)})
	if err := os.Chtimes(filepath.Join(root, devState+".gz"), time.Time{}, time.Now().Add(-time.Hour)); err != nil {
		t.Fatal(err)
	}
	got, err := Tool{}.InFlight(run)
	want := report.Operation{Operation: "creating", Type: "aws:s3/bucket:Bucket", Name: "logs::eu"}
	if got.Pending != 2 || got.Creates != 1 || err != nil || got.Operations[0] != want {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestABadCheckpointIsADoubtThatQuotesNothing(t *testing.T) {
	for i, content := range []string{
		"", twoPending[:150], twoPending + "secret", `{"secret":1}`, `{"checkpoint":"secret"}`, "secret", "\x1f\x8bsecret",
		"\x28\xb5\x2f\xfdsecret", `{"checkpoint":{"latest":{"pending_operations":["secret"]}}}`,
		gzipped(`{"checkpoint":{"stack":"` + strings.Repeat("secret", maxToken)),
		`{"checkpoint":{"stack":` + strings.Repeat("1", 2*maxToken) + "}}",
	} {
		if _, err := DecodeState(strings.NewReader(content)); !errors.Is(err, storage.ErrDamaged) || strings.Contains(err.Error(), "secret") {
			t.Errorf("case %d: %v", i, err)
		}
	}
}

func TestALongTextIsNoDoubtWhereverItIsCut(t *testing.T) {
	for _, unit := range []string{"a", `\"`, `\\`, `\u00e9`, `\ud83d\ude00`, "é", `\\u`} {
		for shift := range 7 {
			text := strings.Repeat("x", shift) + strings.Repeat(unit, 2*maxToken/len(unit))
			if got, err := DecodeState(strings.NewReader(strings.Replace(twoPending, "secret", text, 1))); got.Pending != 2 || err != nil {
				t.Errorf("%s after %d: %+v, %v", unit, shift, got, err)
			}
		}
	}
}

func TestTheBackendIsFoundAsTheCLIFindsIt(t *testing.T) {
	for name, c := range map[string]struct {
		project, login string
		loginAge       time.Duration
		want           string
	}{
		"the project, before the login": {"name: shop\nbackend: {url: 'file://ROOT/state'}", `{"current":"s3://other"}`, 0, "file://ROOT/state"},
		"the login":                     {"name: shop", `{"current":"file://ROOT/state","accessTokens":{"x":"secret"}}`, 0, "file://ROOT/state"},
		"a prefix":                      {"name: shop", `{"current":"file://ROOT?prefix=state/"}`, 0, "file://ROOT/state"},
		"a URL with a password":         {"name: shop", `{"current":"postgres://me:secret@db/state?password=secret"}`, 0, "postgres://db/state"},
		"no login":                      {"name: shop", `{}`, 0, defaultCloud},
		"an encrypted login":            {"name: shop", `{"$pulumiSecureStore":1,"data":"secret"}`, 0, ""},
		"a login after the run began":   {"name: shop", `{"current":"s3://other"}`, time.Minute, ""},
	} {
		root, run := layOut(t, map[string]string{"shop/Pulumi.yaml": c.project, "home/credentials.json": c.login})
		run.Backend.Kind, run.Backend.Path = "", ""
		run.Started = time.Now().Add(-c.loginAge)
		got, err := complete(run)
		if want := strings.ReplaceAll(c.want, "ROOT", root); addressOf(got.Backend) != want || (err == nil) != (want != "") {
			t.Errorf("%s: %+v, %v", name, got.Backend, err)
		}
	}
}

func TestTheStackIsTheOneSelectedForTheRunsBackend(t *testing.T) {
	root, run := layOut(t, map[string]string{
		"shop/Pulumi.yaml": "name: shop", "home/config.json": `{"backends":{"https://cloud.example":{"defaultOrg":"usual"}}}`,
	})
	write(t, fmt.Sprintf("%s/home/workspaces/shop-%x-workspace.json", root, sha1.Sum([]byte(root+"/shop/Pulumi.yaml"))),
		`{"stacks":{"s3://one":"organization/shop/one","https://cloud.example/":"acme/shop/two"}}`)
	for _, c := range []struct {
		url, given string
		enginePID  int
		want       string
	}{
		{"s3://one", "", 1, "/one"},
		{"https://cloud.example", "", 1, "acme/two"},
		{"https://cloud.example", "dev", 1, "usual/dev"},
		{"s3://other", "", 1, "/"},
		{"s3://one", "", 0, "/"}, // Its engine may have been given another.
	} {
		run.Backend = report.Backend{Kind: report.BackendRemote, URL: c.url, Home: root + "/home"}
		run.Stack, run.EnginePID = c.given, c.enginePID
		if got, err := complete(run); got.Organization+"/"+got.Stack != c.want || err != nil {
			t.Errorf("%+v: got %s/%s, %v", c, got.Organization, got.Stack, err)
		}
	}
}

func TestWhatCannotBeTrustedIsADoubt(t *testing.T) {
	for want, change := range map[string]func(*report.Run){
		"cannot be the name": func(run *report.Run) { run.Stack = "../shop/dev" },
		"stack is not known": func(run *report.Run) { run.Stack = "" },
		"SKIP_CHECKPOINTS":   func(run *report.Run) { run.SkipsCheckpoints = true },
		"environment":        func(run *report.Run) { run.Backend = report.Backend{} },
		"no such file":       func(run *report.Run) { run.Backend.Path += "/elsewhere" },
		"remote":             func(run *report.Run) { run.Backend = report.Backend{Kind: report.BackendRemote, URL: "s3://state"} },
	} {
		_, run := layOut(t, map[string]string{devState: twoPending, "shop/Pulumi.yaml": "name: shop"})
		change(&run)
		if _, err := (Tool{}).InFlight(run); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

// Root's daemon reads any user's project file, so none may crash it or keep it busy.
func TestAnOddProjectFileIsReadInOnePass(t *testing.T) {
	const named = "name: shop\nbackend:\n  # where\n  url: s3://state\n"
	dense := "resources: [" + strings.Repeat("a,", 200_000) + "]\n"
	for name, c := range map[string]struct {
		project string
		found   bool
	}{
		"a merge beside a template's key": {named + "<<: {}\n{{ key }}: 1", true},
		"a list for a key":                {named + "<<: {}\n[a]: 1", true},
		"one key many times":              {named + strings.Repeat("a:\n", 2000), true},
		"an alias":                        {"x: &url s3://state\nname: shop\nbackend: {url: *url}", true},
		"JSON":                            {"{\n\t\"name\": \"shop\",\n\t\"backend\": {\"url\": \"s3://state\"}\n}", true},
		"a large program":                 {dense + named + dense, true},
		"large JSON":                      {`{"name":"shop","x":[` + strings.Repeat("1,", 20_000) + `1],"backend":{"url":"s3://state"}}`, true},
		"a large program with a merge":    {"name: shop\nx: &x {backend: {url: 's3://b'}}\n<<: *x\n" + dense, false},
		"a dense backend":                 {"name: shop\nbackend: [" + strings.Repeat("a,", 400_000) + "]", false},
		"a merged backend":                {"name: shop\n<<: {backend: {url: 's3://b'}}", false},
		"a name with no end":              {"name: " + strings.Repeat("a", 2000), false},
		"no keys":                         {"[name, shop]", false},
	} {
		got, err := decodeProject(strings.NewReader(c.project))
		if (err == nil) != c.found || (got == project{name: "shop", address: "s3://state"}) != c.found {
			t.Errorf("%s: %.80v, %v", name, got, err)
		}
	}
}

func FuzzCheckpoint(f *testing.F) {
	for _, seed := range []string{twoPending, newStack, gzipped(twoPending), `{"deployment":{"pending_operations":[null,{"type":1}]}}`, "[[[["} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, content string) {
		state, err := DecodeState(strings.NewReader(content))
		if err != nil && err.Error() != storage.ErrDamaged.Error() && !errors.Is(err, storage.ErrTooLarge) {
			t.Errorf("the error may quote the content: %v", err)
		}
		if state.Creates > state.Pending || len(state.Operations) != min(state.Pending, maxDescribed) {
			t.Errorf("got %+v", state)
		}
		// Whatever surrounds them, a resource's inputs are never kept.
		wrapped, _ := DecodeState(strings.NewReader(`{"deployment":{"pending_operations":[{"resource":{"inputs":{"a":"hunter2","b":` + content + `}}}]}}`))
		if !strings.Contains(content, "hunter2") && strings.Contains(fmt.Sprint(wrapped), "hunter2") {
			t.Errorf("an input was kept: %+v", wrapped)
		}
	})
}

func FuzzProjectFile(f *testing.F) {
	for _, seed := range []string{"name: shop\nbackend: {url: s3://b}", "a: &a [*a]\nname: *a", "<<: {}\n[a]: 1", "\xff\xfe", `{"name":1}`} {
		f.Add(seed, false)
		f.Add(seed, true)
	}
	f.Fuzz(func(t *testing.T, content string, large bool) {
		if large {
			content += "\n" + strings.Repeat("#", maxParsedYAML)
		}
		found, err := decodeProject(strings.NewReader(content))
		if found.Size() > 2*maxYAMLValue || (err != nil && err.Error() != storage.ErrDamaged.Error() && !errors.Is(err, storage.ErrTooLarge)) {
			t.Errorf("got %+v, %v", found, err)
		}
	})
}

// No content of a lock makes it stale without a run to prove it, and none but its holder is shown.
func FuzzLock(f *testing.F) {
	for _, seed := range []string{aLock, "", "{}", `{"pid":-1}`, `{"pid":1e99}`, `{"pid":1,"timestamp":"x"}`, gzipped(aLock), `{"pid":4194305,"hostname":""}`} {
		f.Add(seed)
	}
	root, run := layOut(f, map[string]string{devState: newStack})
	run.ID, run.EnginePID = "", 0
	f.Fuzz(func(t *testing.T, content string) {
		write(t, root+"/state/.pulumi/locks/organization/shop/dev/1.json", strings.Replace(content, "{", `{"token":"hunter2",`, 1))
		stacks := Tool{}.Examine(context.Background(), []tool.Run{{Run: run}}, tool.Host{Processes: processes{}})
		if len(stacks) != 1 || len(stacks[0].Locks) != 1 || stacks[0].Locks[0].State != report.LockUnknown {
			t.Fatalf("got %+v", stacks)
		}
		if !strings.Contains(content, "hunter2") && strings.Contains(fmt.Sprint(stacks[0].Locks), "hunter2") {
			t.Errorf("got %+v", stacks[0].Locks)
		}
	})
}
