package harness

import (
	"bytes"
	"cmp"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
)

// runEachAlone gives every top-level test a process and namespaces of its own, and prints their output as one run would.
// It reports false, having run no test, if the user may not make namespaces.
func runEachAlone(atOnce int) (code int, ran bool) {
	flag.Parse()
	tests, subtests, _ := strings.Cut(testFlag("run"), "/")
	var listing bytes.Buffer
	if code, ran := runIsolated(&listing, "-test.list="+cmp.Or(tests, ".")); !ran {
		fmt.Fprint(os.Stderr, listing.String())
		return code, false
	}
	names := regexp.MustCompile(`(?m)^(Test|Example|Fuzz)\S*$`).FindAllString(listing.String(), -1)
	if len(names) < 2 || testFlag("list")+testFlag("bench")+testFlag("fuzz") != "" {
		return runIsolated(os.Stdout)
	}

	// The tests that run at once share what -parallel allows, though each may always run two subtests.
	parallel, _ := strconv.Atoi(testFlag("parallel"))
	s := suite{subtests: subtests, parallel: max(2, parallel/min(atOnce, len(names))), started: time.Now()}
	queue := make(chan string)
	var workers sync.WaitGroup
	for range atOnce {
		workers.Go(func() {
			for name := range queue {
				s.run(name)
			}
		})
	}
	for _, name := range names {
		queue <- name
	}
	close(queue)
	workers.Wait()
	return s.finish(), true
}

func testFlag(name string) string { return flag.Lookup("test." + name).Value.String() }

// suite collects the results of tests that run in separate processes.
type suite struct {
	subtests string // what -run says after its first slash
	parallel int    // how many subtests of one test run at once
	started  time.Time

	mutex  sync.Mutex
	failed bool
	// reads lists the files and variables that the tests used, by which go test knows when a cached result is stale.
	reads []byte
}

const readsHeader = "# test log\n"

// verdictLine is a test binary's last word. Under -json it starts with a marker.
var verdictLine = regexp.MustCompile("(?m)^\x16?(PASS|FAIL)\n")

func (s *suite) run(name string) {
	s.mutex.Lock()
	givenUp := s.failed && testFlag("failfast") == "true"
	s.mutex.Unlock()
	if givenUp {
		return
	}
	readsFile := filepath.Join(Root(), name+".reads")
	flags := []string{
		strings.TrimSuffix("-test.run=^"+name+"$/"+s.subtests, "/"),
		"-test.parallel=" + strconv.Itoa(s.parallel),
		"-test.testlogfile=" + readsFile,
	}
	if timeout, _ := time.ParseDuration(testFlag("timeout")); timeout > 0 {
		flags = append(flags, "-test.timeout="+max(time.Millisecond, timeout-time.Since(s.started)).String())
	}
	var output bytes.Buffer
	code, ran := runIsolated(&output, flags...)
	reads, _ := os.ReadFile(readsFile) // a test that crashed leaves none, and is not cached

	s.mutex.Lock()
	defer s.mutex.Unlock()
	fmt.Print(verdictLine.ReplaceAllString(output.String(), ""))
	if code != 0 || !ran {
		s.failed = true
		if !strings.Contains(output.String(), "--- FAIL: "+name) {
			fmt.Printf("--- FAIL: %s (its process ended with status %d)\n", name, code)
		}
	}
	s.reads = append(s.reads, bytes.TrimPrefix(reads, []byte(readsHeader))...)
}

func (s *suite) finish() (code int) {
	if file := testFlag("testlogfile"); file != "" {
		if err := os.WriteFile(file, append([]byte(readsHeader), s.reads...), 0o600); err != nil {
			fmt.Println("harness:", err)
			s.failed = true
		}
	}
	if testFlag("v") == "test2json" {
		fmt.Print("\x16")
	}
	if s.failed {
		fmt.Println("FAIL")
		return 1
	}
	fmt.Println("PASS")
	return 0
}
