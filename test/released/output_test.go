package released

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/reaperd/reaperd/internal/daemon/notice"
	"github.com/reaperd/reaperd/internal/report"
	h "github.com/reaperd/reaperd/test/internal/harness"
)

// declaredKeys lists the JSON keys of a type, also those that no scene here brings out.
func declaredKeys(path string, typ reflect.Type) (lines []string) {
	switch kind := typ.Kind(); {
	case kind == reflect.Pointer:
		return declaredKeys(path, typ.Elem())
	case kind == reflect.Slice || kind == reflect.Map:
		return declaredKeys(path+"["+kind.String()+"]", typ.Elem())
	case kind != reflect.Struct || typ.PkgPath() == "time":
		return []string{path + ": " + kind.String()}
	}
	for field := range typ.Fields() {
		if key, options, _ := strings.Cut(field.Tag.Get("json"), ","); field.Anonymous && key == "" {
			lines = append(lines, declaredKeys(path, field.Type)...)
		} else if lines = append(lines, declaredKeys(path+"."+key, field.Type)...); options == "" {
			lines = append(lines, path+"."+key+" is never left out")
		}
	}
	return lines
}

func TestDeclaredJSON(t *testing.T) {
	lines := declaredKeys("explanation", reflect.TypeFor[report.Explanation]())
	lines = append(lines, declaredKeys("reaping", reflect.TypeFor[report.Reaping]())...) // holds a status and actions
	lines = append(lines, declaredKeys("recovery", reflect.TypeFor[report.Recovery]())...)
	lines = append(lines, declaredKeys("notice", reflect.TypeFor[notice.Notice]())...)
	includes(t, "json-declared", lines)
}

var itemName = regexp.MustCompile(`\[[^]]*\]`)

// printedKeys lists the path and the type of each value in a JSON text.
func printedKeys(t *testing.T, source, text string) (lines []string) {
	leaves(source+" ", h.Decode[any](t, text), func(path string, value any) {
		lines = append(lines, fmt.Sprintf("%s: %T", itemName.ReplaceAllString(path, "[]"), value))
	})
	return lines
}

// startLockedUpdate starts an update of shop/dev that holds its lock and has a create in flight.
func startLockedUpdate(w *h.World) *h.Update {
	backend := w.NewFileBackend(w.Path("state"))
	update := w.StartUpdate(h.UpdateSpec{Provider: true, CLI: h.Spec{Env: []string{backend.Env()}}})
	backend.LockFor(update.CLI)
	backend.SetPending(1)
	return update
}

func TestPrintedJSONAroundACrash(t *testing.T) {
	w := h.New(t)
	notices := w.Path("notices")
	write(t, notices, "")
	w.Configure("rules: [{name: pulumi-provider, grace: 10m}]", fmt.Sprintf("notify: {desktop: false, command: [tee, -a, %q]}", notices))
	update := startLockedUpdate(w)
	lines := printedKeys(t, "scan", w.Expect(0, "scan", "--json").Stdout)
	update.Crash(h.EngineAndHost)
	lines = append(lines, printedKeys(t, "recover", w.Expect(0, "recover", "--json").Stdout)...)

	d := w.StartDaemon()
	update.Program.WaitGone()
	update.Provider.Kill()
	w.Eventually("a notice", func() bool { return strings.HasSuffix(read(t, notices), "\n") })
	d.Shutdown()
	w.Run("doctor", "--test-notice")
	for line := range strings.Lines(read(t, notices)) {
		lines = append(lines, printedKeys(t, "notice", line)...)
		lines = append(lines, fmt.Sprint("notice event: ", h.Decode[notice.Notice](t, line).Event))
	}
	includes(t, "json-crash", lines)
}

func TestPrintedJSON(t *testing.T) {
	w := h.New(t)
	left := w.StartOrphan(h.Spec{})
	var lines []string
	add := func(source, text string) { lines = append(lines, printedKeys(t, source, text)...) }
	add("scan", w.Expect(0, "scan", "--json").Stdout)
	add("explain", w.Expect(0, "explain", "--json", left.Arg()).Stdout)
	d := w.StartDaemon("--dry-run")
	d.WaitPhase(left, report.PhaseDryRun)
	_, served := d.Get("/status")
	add("/status", served)
	add("status", w.Expect(0, "status", "--json").Stdout)
	d.Shutdown()
	add("reap", w.Expect(0, "reap", "--json").Stdout)
	for line := range strings.Lines(w.Expect(0, "history", "--json").Stdout) {
		add("history", line)
	}
	includes(t, "json-printed", lines)
}

func TestRoutesAndMetrics(t *testing.T) {
	d := h.New(t).StartDaemon()
	var lines []string
	for _, route := range []string{"/", "/page.css", "/page.js", "/status", "/healthz", "/metrics"} {
		code, _ := d.Get(route)
		lines = append(lines, fmt.Sprintf("GET %s: %d", route, code))
	}
	_, served := d.Get("/metrics")
	served = regexp.MustCompile(`version="[^"]*"`).ReplaceAllString(served, "version")
	includes(t, "http", append(lines, regexp.MustCompile(`(?m)^(# TYPE reaperd_.*|reaperd_\S+)`).FindAllString(served, -1)...))
}
