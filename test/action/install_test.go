package action

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	h "github.com/reaperd/reaperd/test/internal/harness"
)

// announcer is a program that says where it came from.
func announcer(origin string) string { return "#!/bin/sh\necho from " + origin + "\n" }

// fakeGo builds each package that it is given as an announcer.
const fakeGo = `#!/bin/sh
for word; do
  case $previous in -o) folder=$word ;; esac
  case $word in ./cmd/*) [ -d "$word" ] && printf '#!/bin/sh\necho from the source\n' >"$folder/${word#./cmd/}" && chmod +x "$folder"/* ;; esac
  previous=$word
done
`

// serveRelease returns the address of a server that has the release v1.2.3 of acme/reaperd.
func serveRelease(t *testing.T, isDamaged bool) string {
	folder := t.TempDir()
	writeFile(t, filepath.Join(folder, "reaperd"), announcer("the release"))
	writeFile(t, filepath.Join(folder, "reaperd-remote"), announcer("the release"))
	archive, err := exec.Command("tar", "-czf", "-", "-C", folder, "reaperd", "reaperd-remote").Output()
	must(t, err)
	name := fmt.Sprintf("reaperd_1.2.3_%s_%s.tar.gz", runtime.GOOS, runtime.GOARCH)
	checksums := fmt.Sprintf("%x  another.deb\n%x  %s\n", sha256.Sum256(nil), sha256.Sum256(archive), name)
	if isDamaged {
		archive = append(archive, 0)
	}
	const release = "/acme/reaperd/releases/download/v1.2.3/"
	routes := http.NewServeMux()
	routes.HandleFunc(release+"checksums.txt", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, checksums) })
	routes.Handle(release+name, http.RedirectHandler("/asset", http.StatusFound))
	routes.HandleFunc("/asset", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(archive) })
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	return server.URL
}

func TestWhereTheProgramComesFrom(t *testing.T) {
	for name, c := range map[string]struct {
		onPath, ref     string
		damaged, hasGo  bool
		origin, failure string
	}{
		"PATH comes first":          {onPath: announcer("PATH"), ref: "v1.2.3", origin: "PATH"},
		"the release of the tag":    {ref: "v1.2.3", hasGo: true, origin: "the release"},
		"the one on PATH is old":    {onPath: "#!/bin/sh\nexit 2\n", ref: "v1.2.3", origin: "the release"},
		"a tag without a release":   {ref: "v1.2.4", hasGo: true, origin: "the source"},
		"a branch":                  {ref: "main", hasGo: true, origin: "the source"},
		"a wrong checksum is final": {ref: "v1.2.3", damaged: true, hasGo: true, failure: "checksum"},
		"nothing to build with":     {ref: "main", failure: "setup-go"},
	} {
		t.Run(name, func(t *testing.T) {
			w := h.New(t)
			must(t, os.Mkdir(w.Path("bin"), 0o755))
			for _, tool := range []string{"tar", "gzip", "chmod"} {
				path, err := exec.LookPath(tool)
				must(t, err)
				must(t, os.Symlink(path, w.Path("bin", tool)))
			}
			if c.onPath != "" {
				writeFile(t, w.Path("bin", "reaperd"), c.onPath)
			}
			if c.hasGo {
				writeFile(t, w.Path("bin", "go"), fakeGo)
			}
			j := newJob(t, w, "PATH="+w.Path("bin"), "GITHUB_SERVER_URL="+serveRelease(t, c.damaged),
				"GITHUB_ACTION_REPOSITORY=acme/reaperd", "GITHUB_ACTION_REF="+c.ref)

			result := j.runMain()
			if c.failure != "" {
				assertContains(t, result.Stdout, "::error", c.failure)
				if result.Code == 0 || strings.Contains(result.Stdout, "from the") {
					t.Errorf("it went on: %v", result)
				}
				return
			}
			assertContains(t, result.Stdout, "from "+c.origin)
			assertContains(t, j.post(), "from "+c.origin)
			if c.origin != "PATH" {
				added := strings.TrimSpace(j.file("GITHUB_PATH"))
				assertContains(t, readFile(filepath.Join(added, "reaperd-remote")), c.origin)
			}
		})
	}
}
